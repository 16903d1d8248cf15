package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// scenario is rows that work on the same files, in order, in a fresh directory.
type scenario struct {
	set  string
	rows []row
	// long marks a scenario on the source tree, which takes long enough to average itself.
	long bool
	// trash leaves dfs's trash on, so that a timed deletion pays for it.
	trash bool
}

// row is one timed workload. The first of a scenario makes the files for the rest.
type row struct {
	name, title string
	unit        unit
	// cold drops the client kernel's caches first.
	cold bool
	// run calls turn.time once, and checks the outcome.
	run func(*turn) error
}

// turn is one run of a scenario on one target.
type turn struct {
	*inputs
	ctx  context.Context
	dir  string
	last sample
}

// sample is how long an amount of work took, in bytes or operations.
type sample struct {
	amount int
	took   time.Duration
}

// time times some work. It first writes out the machine's dirty pages, so that no
// file system pays for what another has left unsynced.
func (t *turn) time(amount int, work func() error) error {
	settle()
	start := time.Now()
	err := work()
	t.last = sample{amount, time.Since(start)}
	return err
}

var settle = unix.Sync

// results holds, by the name of a row, the samples of each target.
type results map[string][][]sample

func (o options) selects(s scenario, r row) bool {
	return slices.Contains(o.rows, s.set) || slices.Contains(o.rows, r.name)
}

// measure runs the chosen rows. After an error, it returns those that it finished.
func measure(ctx context.Context, o options, progress io.Writer) (all results, err error) {
	in := newInputs(ctx, o.scale)
	defer func() { err = errors.Join(err, in.remove()) }()
	all = results{}
	for _, s := range scenarios {
		if !slices.ContainsFunc(s.rows, func(r row) bool { return o.selects(s, r) }) {
			continue
		}
		rounds := o.rounds
		if s.long {
			rounds = (rounds + 2) / 3
		}
		for n := range rounds * len(o.targets) {
			// Each round starts with another target.
			i := (n + n/len(o.targets)) % len(o.targets)
			err := o.play(s, &turn{inputs: in, ctx: ctx}, o.targets[i], func(r row, got sample) {
				if all[r.name] == nil {
					all[r.name] = make([][]sample, len(o.targets))
				}
				all[r.name][i] = append(all[r.name][i], got)
				fmt.Fprintf(progress, "%-14s %-10s %s\n", r.name, o.targets[i].name, r.unit.format(got))
			})
			if err != nil {
				return all, fmt.Errorf("%s: %w", o.targets[i].name, err)
			}
		}
	}
	return all, nil
}

func (o options) play(s scenario, t *turn, on target, record func(row, sample)) (err error) {
	if t.dir, err = os.MkdirTemp(on.dir, "bench-"); err != nil {
		return err
	}
	defer func() {
		if s.rows[0].unit == throughput {
			err = errors.Join(err, shrink(t))
		}
		err = errors.Join(err, os.RemoveAll(t.dir))
	}()
	if !s.trash {
		// Else dfs would keep every round's data. To others this means nothing, and they may refuse it.
		_ = unix.Setxattr(t.dir, "user.dfs.trash", []byte("off"), 0)
	}
	for i, r := range s.rows {
		if i > 0 && !o.selects(s, r) {
			continue
		}
		if r.cold {
			if err := evict(t.dir); err != nil {
				return err
			}
			time.Sleep(o.pause)
		}
		if err := errors.Join(r.run(t), t.ctx.Err()); err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		if o.selects(s, r) {
			record(r, t.last)
		}
	}
	return nil
}

// shrink frees the space of large files at once. MooseFS takes minutes to delete a
// chunk, but no time to cut one short.
func shrink(t *turn) error {
	const chunk = 64 * mib
	sizes, err := survey(t)
	for path, size := range sizes {
		for start := (size - 1) / chunk * chunk; start >= 0 && err == nil; start -= chunk {
			err = os.Truncate(path, int64(start)+1)
		}
	}
	return err
}
