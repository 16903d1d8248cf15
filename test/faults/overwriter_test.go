package faults

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"

	"dfs/test/twin"
)

const (
	// overwritten is the directory in which overwriting is on.
	overwritten       = "/overwritten"
	operationsPerStep = 150
)

func (r *rig) allowOverwriting() {
	r.must(r.dfs.Mkdir(ctx, overwritten, 0o755))
	r.must(r.dfs.SetXattr(ctx, overwritten, "user.dfs.overwrite", []byte("on")))
}

// overwriter changes one file in place, through either mount, and compares it with a local file.
// Only the death of the mount, or of its session, excuses a failed call.
type overwriter struct {
	*rig
	random *rand.Rand
	mounts []*mount

	path       string // in the cluster; empty once the file has been given up
	writtenIn  int64  // the era in which the file's last step began
	operations int
}

func (o *overwriter) local() string { return filepath.Join(o.Dir, "twin") }

func (o *overwriter) step() error {
	through := pick(o.random, o.mounts)
	life, began := through.life.Load(), era(o.mounts)
	if life%2 == 1 {
		return nil
	}
	if o.path == "" {
		o.path, o.writtenIn = fmt.Sprint(overwritten, "/f", o.random.Uint64()), began
		if err := errors.Join(o.dfs.WriteFile(ctx, o.path, nil, 0o644), os.WriteFile(o.local(), nil, 0o644)); err != nil {
			return err
		}
	}
	outcome := twin.Run(o.t, o.Cluster, twin.Plan{
		Paths: []string{through.dir + o.path}, Local: o.local(), Seed: o.random.Uint64(), Operations: operationsPerStep,
	})
	for _, count := range outcome.Counts {
		o.operations += count
	}
	if outcome.Failure == "" {
		o.writtenIn = began
		return nil
	}
	leaseIsLeft := outcome.Errno == syscall.EBUSY && o.writtenIn != era(o.mounts) // see worker.step
	if !leaseIsLeft && (outcome.Errno == 0 || through.life.Load() == life) {
		return fmt.Errorf("%s through %s: %s", o.path, through.name, outcome.Failure)
	}
	return o.resolve(outcome)
}

// resolve checks what a dead mount left of the file, and then gives the file up.
func (o *overwriter) resolve(outcome twin.Outcome) error {
	path := o.path
	o.path = ""
	got, err := o.dfs.ReadFile(ctx, path)
	if err == nil {
		err = outcome.Doubt.Check(got)
	}
	if err != nil {
		return fmt.Errorf("%s after its mount died: %w\n%s", path, err, outcome.Failure)
	}
	return o.dfs.Remove(ctx, path)
}

// audit reads the file from the datanodes.
func (o *overwriter) audit() {
	if o.path != "" {
		want, err := os.ReadFile(o.local())
		o.must(err)
		o.expect(o.path[1:], want)
	}
}
