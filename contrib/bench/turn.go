package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// turn is one run of a scenario on one target.
type turn struct {
	*inputs
	ctx context.Context
	on  target
	dir string
	// pause is the wait for something that lasts a second, such as a cache of a mount that cannot be replaced.
	pause time.Duration
	// warmUp keeps the mount, as nothing is recorded.
	warmUp bool
	last   sample
	// programsCPU is the CPU time of the programs that the last timing ran.
	programsCPU time.Duration
}

// sample is what an amount of work cost. The amount is in bytes or operations.
type sample struct {
	amount int
	took   time.Duration
	cpu    time.Duration // of the system's processes; zero if they are not known
	failed bool
}

var settle = unix.Sync

// time times some work. It first writes out the machine's dirty pages, so that no
// file system pays for what another has left unsynced.
func (t *turn) time(amount int, work func() error) error {
	pids, err := t.on.pids(t.ctx)
	if err != nil {
		return err
	}
	settle()
	before, childrenBefore := readCPU(pids), childrenCPU()
	start := time.Now()
	err = work()
	took := time.Since(start)
	t.last = sample{amount: amount, took: took, cpu: readCPU(pids).since(before)}
	t.programsCPU = childrenCPU() - childrenBefore
	return err
}

// dropCaches replaces the mount with a new process. If it cannot, it drops the kernel's caches.
func (t *turn) dropCaches() error {
	if t.on.peer == "" || t.warmUp {
		return evict(t.dir)
	}
	_, err := t.on.control(t.ctx, "remount")
	return err
}

// begin makes the turn's directory.
func (t *turn) begin(s scenario) (err error) {
	if t.dir, err = os.MkdirTemp(t.on.root(), "bench-"); err != nil {
		return err
	}
	if !s.trash {
		// Else dfs would keep every round's data. To others this means nothing, and they may refuse it.
		_ = unix.Setxattr(t.dir, "user.dfs.trash", []byte("off"), 0)
	}
	if s.overwrite {
		_ = unix.Setxattr(t.dir, "user.dfs.overwrite", []byte("on"), 0) // If dfs refuses, the row fails.
	}
	return nil
}

func (t *turn) run(r row) error {
	if r.prepare != nil {
		if err := r.prepare(t); err != nil {
			return err
		}
	}
	if r.cold {
		if err := t.dropCaches(); err != nil {
			return err
		}
		if t.on.peer == "" {
			time.Sleep(t.pause)
		}
	}
	return r.run(t)
}

// end removes the turn's directory. On a system that was started for this run, it leaves
// small files: deleting them across a wire would take as long as the rows did.
func (t *turn) end(s scenario) error {
	switch {
	case t.dir == "":
		return nil
	case s.large:
		return errors.Join(t.shrink(), os.RemoveAll(t.dir))
	case t.on.peer == "":
		return os.RemoveAll(t.dir)
	}
	return nil
}

// shrink frees the space of large files at once. MooseFS takes minutes to delete a
// chunk, but no time to cut one short.
func (t *turn) shrink() error {
	const chunk = 64 * mib
	sizes, err := survey(t)
	for path, size := range sizes {
		for start := (size - 1) / chunk * chunk; size > mib && start >= 0 && err == nil; start -= chunk {
			err = os.Truncate(path, int64(start)+1)
		}
	}
	return err
}

// within runs a step of the turn. If the step outlasts the limit, it kills the mount: nothing
// else ends a call that hangs there. After any failure it leaves a new mount.
func (t *turn) within(limit time.Duration, step func() error) error {
	if t.on.peer == "" {
		return step()
	}
	aborted := make(chan error, 1)
	timer := time.AfterFunc(limit, func() {
		_, err := t.on.control(t.ctx, "abort")
		aborted <- err
	})
	err := step()
	if !timer.Stop() {
		err = errors.Join(fmt.Errorf("the mount was killed after %v", limit), <-aborted)
	}
	if err != nil {
		_, remountErr := t.on.control(t.ctx, "remount")
		return errors.Join(err, remountErr)
	}
	return nil
}

func (t *turn) path(name string) string { return filepath.Join(t.dir, name) }
