package editlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"dfs/internal/disk/faultdisk"
	"dfs/rpc"
)

// trial stops a machine at one step of a workload, and checks what is left.
type trial struct {
	seed    uint64
	step    int
	ignored string // a sync that does nothing

	fs       *faultdisk.FS
	random   *rand.Rand // chooses the edits that go through Assist
	syncs    callerSyncs
	finished bool     // the workload has no such step
	sites    []string // the syncs made before the step
}

func (r *trial) newDisk() {
	r.fs = newDisk(r.seed<<32 | uint64(r.step))
	r.random = rand.New(rand.NewPCG(r.seed, uint64(r.step)))
	r.fs.IgnoreSyncs(r.ignored)
	r.fs.CutAt(r.step)
	r.pace()
}

// pace slows work in the background, so that the steps come in much the same order each time.
func (r *trial) pace() {
	r.fs.Inject(func(op faultdisk.Op) error {
		if op.Kind == faultdisk.Create {
			time.Sleep(time.Millisecond)
		}
		return r.syncs.observe(op)
	})
}

// promises are what a workload was told.
type promises struct {
	created, salvaged bool
	edits             int
}

// extend runs an only voter until it has count edits or its disk is gone.
func (p *promises) extend(r *trial, count int) {
	n, err := start(configOn(r.fs, "nn1"))
	if err != nil {
		return
	}
	if n.awaitLead() == nil {
		for p.edits = len(n.all()); p.edits < count && n.commitEitherWay(r.random, edit(p.edits)) == nil; p.edits++ {
			if p.edits%9 == 4 {
				_ = n.log.Checkpoint(context.Background())
			}
		}
	}
	_ = n.stop()
}

// onlyVoter creates a log, restarts it and salvages it. If kill is set, the process
// dies at the step, and the power goes only as another starts to lead.
func (r *trial) onlyVoter(kill bool) error {
	r.newDisk()
	var p promises
	p.created = Create(configOn(r.fs, "nn1")) == nil
	if p.created {
		p.extend(r, 12)
		p.extend(r, 24)
		p.salvaged = Salvage(configOn(r.fs, "salvaged"), logDir) == nil
	}
	r.finished, r.sites = !r.fs.Down(), r.fs.SyncSites()
	if kill {
		r.fs = r.fs.Kill()
		r.fs.CutAt(5 + (r.step+int(r.seed/16))%6)
		r.pace()
		p.extend(r, p.edits+1)
	}
	// Twice, as recovering writes too.
	for range 2 {
		r.fs = r.fs.PowerCut()
		if err := p.check(r.fs); err != nil {
			return err
		}
	}
	return nil
}

func (p *promises) check(fs *faultdisk.FS) error {
	n, err := start(configOn(fs, "salvaged"))
	switch interrupted := errors.Is(err, ErrNoLog) && !p.salvaged; {
	case rpc.CodeOf(err) == rpc.Code_INVALID && !p.salvaged:
		n, err = start(configOn(fs, "nn1"))
	case interrupted && !p.created && p.edits == 0:
		return nil
	case interrupted && Salvage(configOn(fs, "salvaged"), logDir+".old-1") == nil:
		n, err = start(configOn(fs, "salvaged"))
	}
	if err != nil {
		return err
	}
	err = n.awaitLead()
	got := n.all()
	if len(got) < p.edits || !slices.Equal(got, edits(len(got))) {
		err = fmt.Errorf("%d edits were acknowledged, and %d are left", p.edits, len(got))
	}
	p.edits = len(got) + 1
	return errors.Join(err, n.commit(edit(len(got))), n.stop())
}

// follower has a member join, catch up from an image, and follow.
func (r *trial) follower(c *cluster) error {
	leader := c.leader()
	leader.commitUpTo(c.t, 12)
	must(c.t, leader.log.AddMember(c.t.Context(), &rpc.Member{Name: "nn2", Endpoint: &rpc.Endpoint{Socket: "nn2"}, CheckpointNode: true}))
	r.newDisk()
	c.disks["nn2"] = r.fs
	if Join(c.config("nn2")) != nil {
		return nil
	}
	n, acknowledged := c.start("nn2"), 0
	c.disks["nn1"].Inject(r.syncs.observe)
	for count := 12; count < 20; count++ {
		if len(leader.all()) < count {
			must(c.t, leader.commitEitherWay(r.random, edit(count-1)))
		}
		for !r.fs.Down() && len(n.all()) < count {
			time.Sleep(time.Millisecond / 2)
		}
		acknowledged = len(n.all())
	}
	r.finished, r.sites = !r.fs.Down(), r.fs.SyncSites()
	c.crash("nn2")
	r.fs = c.disks["nn2"]

	// What it had is in its folder, and it goes on from there.
	if acknowledged > 0 {
		config := configOn(r.fs, "salvaged")
		config.Dir = "/node/salvaged"
		if err := Salvage(config, logDir); err != nil {
			return err
		}
		if left := len(lead(c.t, config).all()); left < acknowledged {
			return fmt.Errorf("it had applied %d edits, and %d are left", acknowledged, left)
		}
	}
	n, err := start(c.config("nn2"))
	if err != nil {
		return err
	}
	_ = n.stop()
	if len(filesOf(r.fs, ".old")) > 0 {
		return errors.New("it found its log damaged")
	}
	c.start("nn2")
	c.converge(19)
	return nil
}

var workloads = []func(*testing.T, *trial) error{
	func(t *testing.T, r *trial) (err error) {
		synctest.Test(t, func(*testing.T) { err = r.onlyVoter(false) })
		return err
	},
	func(t *testing.T, r *trial) (err error) {
		synctest.Test(t, func(*testing.T) { err = r.onlyVoter(true) })
		return err
	},
	func(t *testing.T, r *trial) (err error) {
		withCluster(t, three[:1], func(_ *testing.T, c *cluster) { err = r.follower(c) })
		return err
	},
}

func TestAPowerCutAtAnyStepLosesNothingAndEverySyncIsNeeded(t *testing.T) {
	// reached has, for each sync, the first step by which each workload has made it.
	reached := map[string]map[int]int{}
	for i, workload := range workloads {
		r := &trial{step: 1}
		for ; !r.finished; r.step++ {
			if err := workload(t, r); err != nil {
				t.Fatalf("workload %d, step %d: %v", i, r.step, err)
			}
			for _, site := range r.sites {
				if reached[site] == nil {
					reached[site] = map[int]int{}
				}
				reached[site][i] = cmp.Or(reached[site][i], r.step)
			}
		}
		// Only the last workload has a second member, and so messages to receive.
		proposers, receivers := r.syncs.byProposers.Load(), r.syncs.byReceivers.Load()
		if proposers == 0 || receivers == 0 && i == len(workloads)-1 {
			t.Errorf("in workload %d callers hardly ran the loop: proposers made %d syncs, and receivers %d", i, proposers, receivers)
		}
	}
	if len(reached) != 8 {
		t.Errorf("the workloads sync at %v", slices.Sorted(maps.Keys(reached)))
	}
	for site, steps := range reached {
		if !isMissed(t, site, steps) {
			t.Errorf("nothing is lost without the sync at %s", site)
		}
	}
}

// isMissed looks for a power cut, soon after a sync, that does harm without it.
func isMissed(t *testing.T, site string, reached map[int]int) bool {
	for seed := range uint64(20000) {
		for i, step := range reached {
			if err := workloads[i](t, &trial{seed: seed, step: step + int(seed%16), ignored: site}); err != nil {
				t.Logf("without %s, seed %d: %v", site, seed, err)
				return true
			}
		}
	}
	return false
}
