package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
)

// unit is how a row's result is shown.
type unit int

const (
	throughput unit = iota
	rate
	duration
)

func (u unit) format(s sample) string {
	seconds := s.took.Seconds()
	switch u {
	case throughput:
		return fmt.Sprintf("%.0f MiB/s", float64(s.amount)/mib/seconds)
	case rate:
		return fmt.Sprintf("%.0f/s", float64(s.amount)/seconds)
	}
	return fmt.Sprintf("%.2f s", seconds)
}

func byTime(a, b sample) int { return cmp.Compare(a.took, b.took) }

func median(samples []sample) sample {
	sorted := slices.SortedFunc(slices.Values(samples), byTime)
	low, high := sorted[(len(sorted)-1)/2], sorted[len(sorted)/2]
	return sample{low.amount, (low.took + high.took) / 2}
}

// report prints a table for each set, of the rows that every target has run.
func report(w io.Writer, targets []target, all results) {
	for _, set := range []string{coreSet, toolsSet} {
		t := table{targets: targets}
		for _, s := range scenarios {
			for _, r := range s.rows {
				samples := all[r.name]
				if s.set == set && samples != nil && !slices.ContainsFunc(samples, func(s []sample) bool { return s == nil }) {
					t.add(r, samples)
				}
			}
		}
		t.print(w)
	}
}

type table struct {
	targets   []target
	lines     [][]string
	logRatios float64 // their sum
}

func (t *table) add(r row, samples [][]sample) {
	line := []string{r.title}
	var medians []sample
	for i := range t.targets {
		medians = append(medians, median(samples[i]))
		line = append(line, r.unit.format(medians[i]))
	}
	if len(medians) > 1 {
		ratio := slices.MinFunc(medians[1:], byTime).took.Seconds() / medians[0].took.Seconds()
		line = append(line, fmt.Sprintf("%.2f", ratio))
		t.logRatios += math.Log(ratio)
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
	if len(t.targets) > 1 {
		header = append(header, "Times the fastest other")
		mean := make([]string, len(header))
		mean[0], mean[len(mean)-1] = "Geometric mean", fmt.Sprintf("%.2f", math.Exp(t.logRatios/float64(len(lines))))
		lines = append(lines, mean)
	}
	fmt.Fprintf(w, "| %s |\n|---|%s\n", strings.Join(header, " | "), strings.Repeat("--:|", len(header)-1))
	for _, line := range lines {
		fmt.Fprintf(w, "| %s |\n", strings.Join(line, " | "))
	}
	fmt.Fprintln(w)
}
