package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"
)

// unit is how a row's result is shown.
type unit int

const (
	throughput unit = iota
	rate
	duration
)

func (u unit) format(s sample) string {
	if s.failed {
		return "failed"
	}
	text := seconds(s.took)
	switch u {
	case throughput:
		text = fmt.Sprintf("%.0f MiB/s", float64(s.amount)/mib/s.took.Seconds())
	case rate:
		text = fmt.Sprintf("%.0f/s", float64(s.amount)/s.took.Seconds())
	}
	if s.cpu > 0 {
		text += " (" + seconds(s.cpu) + ")"
	}
	return text
}

func seconds(d time.Duration) string {
	if d < 100*time.Millisecond {
		return fmt.Sprintf("%.3f s", d.Seconds())
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
}

func byTime(a, b sample) int  { return cmp.Compare(a.took, b.took) }
func hasFailed(s sample) bool { return s.failed }

// median returns the sample of the middle time. One failure fails the whole.
func median(samples []sample) sample {
	if slices.ContainsFunc(samples, hasFailed) {
		return sample{failed: true}
	}
	sorted := slices.SortedFunc(slices.Values(samples), byTime)
	low, high := sorted[(len(sorted)-1)/2], sorted[len(sorted)/2]
	return sample{amount: low.amount, took: (low.took + high.took) / 2, cpu: (low.cpu + high.cpu) / 2}
}

// report prints a table for each set, of the rows that every target has run.
func report(w io.Writer, o options, all results) {
	for _, set := range sets {
		t := newTable(o)
		for _, s := range scenarios {
			for _, r := range s.rows {
				if samples, ok := all.complete(r); ok && s.set == set {
					t.add(r, samples)
				}
			}
		}
		t.print(w)
	}
	if o.peer != "" {
		fmt.Fprintln(w, "In brackets: the CPU time of the system's servers and client.")
	}
}

// complete returns a row's samples, and whether every target has some.
func (all results) complete(r row) ([][]sample, bool) {
	samples := slices.Clone(all[r.name])
	for i := range samples {
		if samples[i] == nil && all[r.peersRow] != nil {
			samples[i] = all[r.peersRow][i]
		}
		if samples[i] == nil {
			return nil, false
		}
	}
	return samples, samples != nil
}

// table has a column for each target, and then a column of ratios for each subject.
type table struct {
	targets []target
	lines   [][]string
	// ratios holds how many times faster each subject was than the fastest other target,
	// for the rows where both finished.
	ratios [][]float64
}

func newTable(o options) *table {
	subjects := o.subjects
	if subjects == len(o.targets) {
		// There are no peers, so the last subject takes their place.
		subjects--
	}
	return &table{targets: o.targets, ratios: make([][]float64, subjects)}
}

func (t *table) add(r row, samples [][]sample) {
	line := []string{r.title}
	var medians []sample
	for i := range t.targets {
		medians = append(medians, median(samples[i]))
		line = append(line, r.unit.format(medians[i]))
	}
	others := slices.DeleteFunc(medians[len(t.ratios):], hasFailed)
	for i := range t.ratios {
		if medians[i].failed || len(others) == 0 {
			line = append(line, "")
			continue
		}
		ratio := slices.MinFunc(others, byTime).took.Seconds() / medians[i].took.Seconds()
		line = append(line, fmt.Sprintf("%.2f", ratio))
		t.ratios[i] = append(t.ratios[i], ratio)
	}
	t.lines = append(t.lines, line)
}

func (t *table) print(w io.Writer) {
	if len(t.lines) == 0 {
		return
	}
	header, lines := []string{"Workload"}, t.lines
	for _, on := range t.targets {
		header = append(header, strings.ReplaceAll(on.name, "|", `\|`))
	}
	means := append([]string{"Geometric mean"}, make([]string, len(t.targets))...)
	for i, ratios := range t.ratios {
		title := "Times the fastest other"
		if len(t.ratios) > 1 {
			title = header[1+i] + ", times the fastest other"
		}
		header, means = append(header, title), append(means, t.mean(ratios))
	}
	if len(t.ratios) > 0 {
		lines = append(lines, means)
	}
	fmt.Fprintf(w, "| %s |\n|---|%s\n", strings.Join(header, " | "), strings.Repeat("--:|", len(header)-1))
	for _, line := range lines {
		fmt.Fprintf(w, "| %s |\n", strings.Join(line, " | "))
	}
	fmt.Fprintln(w)
}

// mean returns the geometric mean of a column, and says so if rows are missing from it.
func (t *table) mean(ratios []float64) string {
	if len(ratios) == 0 {
		return ""
	}
	var logs float64
	for _, ratio := range ratios {
		logs += math.Log(ratio)
	}
	text := fmt.Sprintf("%.2f", math.Exp(logs/float64(len(ratios))))
	if len(ratios) < len(t.lines) {
		text += fmt.Sprintf(" over %d of %d rows", len(ratios), len(t.lines))
	}
	return text
}
