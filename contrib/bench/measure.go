package main

import (
	"context"
	"fmt"
	"io"
	"slices"
)

// scenario is rows that work on the same files, in order, in a fresh directory.
type scenario struct {
	set  string
	rows []row
	// long marks a scenario that takes long enough to average itself, and so runs less often.
	long bool
	// large marks a scenario whose files must be removed for their space.
	large bool
	// trash leaves dfs's trash on, so that a timed deletion pays for it.
	trash bool
	// overwrite lets programs overwrite in place, which dfs refuses by default.
	overwrite bool
	// direct marks a scenario that reaches dfs without its mount. Other targets skip it.
	direct bool
	// noWarmUp marks a scenario that is slow to set up at any scale.
	noWarmUp bool
}

// row is one timed workload. The first of a scenario makes the files for the rest.
type row struct {
	name, title string
	unit        unit
	// cold drops the client's caches first.
	cold bool
	// again marks a row that repeats the one before it, which so runs even if it is not chosen.
	again bool
	// peersRow names the row whose figures stand for the targets that skip this one.
	peersRow string
	// prepare, if there is one, runs before the caches are dropped, and is not timed.
	prepare func(*turn) error
	// run calls turn.time once, and checks the outcome.
	run func(*turn) error
}

// results holds, by the name of a row, the samples of each target.
type results map[string][][]sample

// measurement is one pass over the chosen rows. A row that fails on a target is recorded
// as failed, and the pass goes on.
type measurement struct {
	options
	warmUp   bool
	progress io.Writer
	results  results
}

// warmUp runs the chosen rows at a small scale, and records nothing.
func warmUp(ctx context.Context, o options, in *inputs) {
	in.scale = o.scale / 50
	o.rounds, o.pause = 1, 0
	m := measurement{o, true, io.Discard, results{}}
	m.run(ctx, in)
	in.scale = o.scale
}

// measure runs the chosen rows. If it is interrupted, it returns those that it finished.
func measure(ctx context.Context, o options, in *inputs, progress io.Writer) results {
	m := measurement{o, false, progress, results{}}
	m.run(ctx, in)
	return m.results
}

func (m *measurement) run(ctx context.Context, in *inputs) {
	for _, s := range scenarios {
		if m.warmUp && s.noWarmUp || !slices.ContainsFunc(s.rows, func(r row) bool { return m.selects(s, r) }) {
			continue
		}
		rounds := m.rounds
		if s.long {
			rounds = (rounds + 2) / 3
		}
		for n := range rounds * len(m.targets) {
			if ctx.Err() != nil {
				return
			}
			// Each round starts with another target.
			i := (n + n/len(m.targets)) % len(m.targets)
			if !s.direct || m.targets[i].isDFS() {
				m.play(s, i, &turn{inputs: in, ctx: ctx, on: m.targets[i], pause: m.pause, warmUp: m.warmUp})
			}
		}
	}
}

// play runs a scenario once on the target with that index.
func (m *measurement) play(s scenario, index int, t *turn) {
	// Without its files, every later row of the scenario fails too.
	noFiles := t.within(m.limit, func() error { return t.begin(s) })
	for i, r := range s.rows {
		if !m.needs(s, i) {
			continue
		}
		err := noFiles
		if err == nil {
			err = t.within(m.limit, func() error { return t.run(r) })
		}
		if i == 0 {
			noFiles = err
		}
		if t.ctx.Err() != nil {
			break
		}
		if m.selects(s, r) {
			m.record(r, index, t.last, err)
		}
	}
	if err := t.within(m.limit, func() error { return t.end(s) }); err != nil {
		fmt.Fprintf(m.progress, "%s: cannot remove %s: %v\n", t.on.name, t.dir, err)
	}
}

func (m *measurement) record(r row, index int, got sample, err error) {
	outcome := r.unit.format(got)
	if err != nil {
		got, outcome = sample{failed: true}, "failed: "+err.Error()
	}
	if m.results[r.name] == nil {
		m.results[r.name] = make([][]sample, len(m.targets))
	}
	m.results[r.name][index] = append(m.results[r.name][index], got)
	fmt.Fprintf(m.progress, "%-20s %-10s %s\n", r.name, m.targets[index].name, outcome)
}

func (o options) selects(s scenario, r row) bool {
	if slices.Contains(o.rows, s.set) || slices.Contains(o.rows, r.name) {
		return true
	}
	return slices.ContainsFunc(allRows(), func(other row) bool { return other.peersRow == r.name && slices.Contains(o.rows, other.name) })
}

// needs says whether a row must run: because it is chosen, or for the sake of a later one.
func (o options) needs(s scenario, i int) bool {
	if i == 0 || o.selects(s, s.rows[i]) {
		return true
	}
	return i+1 < len(s.rows) && s.rows[i+1].again && o.selects(s, s.rows[i+1])
}
