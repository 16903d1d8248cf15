package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"dfs/internal/require"
)

func TestMain(m *testing.M) {
	settle = func() {} // A sync would wait for every other test's writes.
	m.Run()
}

// The rows that fetch pyarrow, and those that need a cluster, are left to compare.
func TestEveryRowRunsAndLeavesNothing(t *testing.T) {
	var rows []row
	var chosen []string
	for _, s := range scenarios {
		for _, r := range s.rows {
			if !s.direct && !s.noWarmUp {
				rows, chosen = append(rows, r), append(chosen, r.name)
			}
		}
	}
	dir := t.TempDir()
	var output, progress strings.Builder
	args := []string{"-rows=" + strings.Join(chosen, ","), "-scale=0.005", "-rounds=1", "-pause=0", "a=" + dir, "b=" + dir}
	if err := run(t.Context(), args, &output, &progress); err != nil {
		t.Fatalf("%v\n%s", err, &progress)
	}
	for _, r := range rows {
		if !strings.Contains(output.String(), "| "+r.title+" |") {
			t.Errorf("the table lacks %s", r.name)
		}
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestDamageIsNoticed(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"changed": func(data []byte) []byte { return append(data[1:], data[0]) },
		"short":   func(data []byte) []byte { return data[:len(data)-1] },
		"long":    func(data []byte) []byte { return append(data, 0) },
	} {
		turn := &turn{inputs: newInputs(0.02), ctx: t.Context(), dir: t.TempDir()}
		if err := small.write(turn); err != nil {
			t.Fatal(err)
		}
		all, _ := small.plan(turn)
		data, err := os.ReadFile(all[3].path)
		if err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(all[3].path, damage(data), 0o644); err != nil {
			t.Fatal(err)
		}
		if err := small.read(turn); err == nil || !strings.Contains(err.Error(), all[3].path) {
			t.Errorf("reading a %s file returned %v", name, err)
		}
	}
}

func TestReport(t *testing.T) {
	took := func(amount int, seconds ...int) (samples []sample) {
		for _, n := range seconds {
			samples = append(samples, sample{amount: amount, took: time.Duration(n) * time.Second})
		}
		return samples
	}
	var output strings.Builder
	report(&output, options{subjects: 1, targets: []target{{name: "a"}, {name: "b"}, {name: "c"}}}, results{
		"write":  {took(80*mib, 9, 1, 1), took(80*mib, 10), took(80*mib, 8)},
		"tar":    {took(1, 3, 5), took(1, 2), took(1, 7)},
		"append": {took(1, 1), nil, nil},
	})
	want := "| Workload | a | b | c | Times the fastest other |\n|---|--:|--:|--:|--:|\n" +
		"| Large write, 128 KiB calls | 80 MiB/s | 8 MiB/s | 10 MiB/s | 8.00 |\n" +
		"| `tar -x` of a source tree | 4.00 s | 2.00 s | 7.00 s | 0.50 |\n" +
		"| Geometric mean |  |  |  | 2.00 |\n\n"
	if output.String() != want {
		t.Errorf("got\n%swant\n%s", &output, want)
	}
}

func TestReportOfTwoSubjectsWithFailures(t *testing.T) {
	took := func(n int) []sample { return []sample{{took: time.Duration(n) * time.Second, cpu: time.Second}} }
	failed := append(took(1), sample{failed: true})
	var output strings.Builder
	report(&output, options{subjects: 2, targets: []target{{name: "a"}, {name: "b"}, {name: "c"}, {name: "d"}}}, results{
		"grep":   {took(1), took(2), failed, took(4)},
		"regrep": {took(1), failed, took(9), took(10)},
	})
	for _, want := range []string{
		"| 1.00 s (1.00 s) | 2.00 s (1.00 s) | failed | 4.00 s (1.00 s) | 4.00 | 2.00 |\n",
		"| 1.00 s (1.00 s) | failed | 9.00 s (1.00 s) | 10.00 s (1.00 s) | 9.00 |  |\n",
		"| 6.00 | 2.00 over 1 of 2 rows |\n",
	} {
		if !strings.Contains(output.String(), want) {
			t.Errorf("%s lacks %s", &output, want)
		}
	}
}

func TestPeersMountsStandBesideADirectRoute(t *testing.T) {
	took := func(n int) []sample { return []sample{{took: time.Duration(n) * time.Second}} }
	var output strings.Builder
	report(&output, options{subjects: 1, targets: []target{{name: "a"}, {name: "b"}}}, results{
		"mount-list": {took(2), took(4)},
		"fs-list":    {took(1), nil},
	})
	if want := "| `dfs fs`: list the tree | 1.00 s | 4.00 s | 4.00 |"; !strings.Contains(output.String(), want) {
		t.Errorf("%s lacks %s", &output, want)
	}
}

func TestOnlyASubjectsFailureFailsTheRun(t *testing.T) {
	// The script stands for peer. It cannot remount a folder that has no file named works.
	script := filepath.Join(t.TempDir(), "peer")
	require.OK(t, os.WriteFile(script, []byte("#!/bin/sh\n[ $1 = pids ] && echo $PPID || [ -e $2/works ]\n"), 0o755))
	good, bad := t.TempDir(), t.TempDir()
	require.OK(t, os.Mkdir(filepath.Join(good, "mnt"), 0o755))
	require.OK(t, os.Mkdir(filepath.Join(bad, "mnt"), 0o755))
	require.OK(t, os.WriteFile(filepath.Join(good, "works"), nil, 0o644))
	flags := []string{"-rows=append,list", "-scale=0.01", "-rounds=1", "-peer=" + script}

	var output strings.Builder
	require.OK(t, run(t.Context(), append(flags, "good="+good, "bad="+bad), &output, io.Discard))
	if strings.Count(output.String(), " s) | failed |") != 2 {
		t.Errorf("want two rows with a CPU time and a failure, and got\n%s", &output)
	}
	err := run(t.Context(), append(flags, "bad="+bad, "good="+good), io.Discard, io.Discard)
	if err == nil || !strings.Contains(err.Error(), "bad failed append") {
		t.Errorf("a subject's failure gave %v", err)
	}
}

func TestBadArguments(t *testing.T) {
	for args, want := range map[string]string{
		"":                "at least one",
		"-scale=0 a=.":    "above zero",
		"-rows=wirte a=.": `no row "wirte"`,
		".":               "NAME=DIR",
		"a=main.go":       "NAME=DIR",
	} {
		if _, err := parse(strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v", args, err)
		}
	}
}
