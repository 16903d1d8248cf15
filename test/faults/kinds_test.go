package faults

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"dfs/internal/health"
	"dfs/rpc"
)

// retention is the trash's. Every shift of a clock is longer.
const retention = 20 * time.Second

// fault is a kind of fault that the storm can cause.
type fault struct {
	name string
	target
	cause harm
}

// harm does something to a node or a mount, and undoes it.
type harm func(random *rand.Rand, name string)

// target chooses the victim of a fault.
type target struct {
	choose func(*rand.Rand) (name string)
	// settle, unless it is nil, waits until the victim is back in service.
	settle func(name string)
}

// allFaults returns the kinds of fault of each series.
func (s *storm) allFaults() [][]fault {
	waitForDisks := func(name string) { s.waitForDisks(name, s.disks[name]) }
	var (
		leader         = target{s.chooseLeader, s.waitForNamenodes}
		follower       = target{s.chooseFollower, s.waitForNamenodes}
		rottenNamenode = target{func(*rand.Rand) string { return s.rottenNamenode }, s.waitForNamenodes}
		rotten         = target{func(*rand.Rand) string { return s.order[0] }, waitForDisks}
		firstDatanodes = target{func(random *rand.Rand) string { return pick(random, s.order[:2]) }, waitForDisks}
		otherDatanodes = target{func(random *rand.Rand) string { return pick(random, s.order[2:]) }, waitForDisks}
		anyDatanode    = target{choose: func(random *rand.Rand) string { return pick(random, datanodes) }}
		anyMount       = target{choose: func(random *rand.Rand) string { return pick(random, s.mounts).name }}
	)
	return [][]fault{{
		{"kill leader", leader, s.kill},
		{"stop leader", leader, s.stop},
		{"pause leader", leader, s.pause},
		{"freeze leader's disk", leader, s.freezeLeader},
		{"slow leader's disk", leader, s.slowDisk},
		{"cut leader's links", leader, s.cutFrom(namenodes)},
		{"kill follower", follower, s.kill},
		{"pause follower", follower, s.pause},
		{"freeze follower's disk", follower, s.freezeDisk},
		{"cut follower's links", follower, s.cutFrom(namenodes)},
		{"corrupt namenode", rottenNamenode, s.corruptLog},
	}, {
		{"corrupt datanode", rotten, s.corrupt},
		{"corrupt datanode", rotten, s.corrupt},
		{"replace disk", rotten, func(_ *rand.Rand, name string) { s.replaceDisk(name, s.disks[name][0], diskSize) }},
		{"kill datanode", firstDatanodes, s.kill},
		{"pause datanode", firstDatanodes, s.pause},
		{"freeze datanode's disk", firstDatanodes, s.freezeDisk},
		{"cut datanode's links", firstDatanodes, s.cutFrom(slices.Concat(namenodes, datanodes))},
	}, {
		{"kill datanode", otherDatanodes, s.kill},
		{"kill datanode", otherDatanodes, s.kill},
		{"stop datanode", otherDatanodes, s.stop},
		{"pause datanode", otherDatanodes, s.pause},
		{"fill disks", otherDatanodes, s.fillDisks},
		{"freeze datanode's disk", otherDatanodes, s.freezeDisk},
		{"slow datanode's disk", otherDatanodes, s.slowDisk},
	}, {
		{"kill mount", anyMount, s.endMount(s.Kill)},
		{"kill mount", anyMount, s.endMount(s.Kill)},
		{"stop mount", anyMount, s.endMount(s.Stop)},
		{"pause mount", anyMount, s.pause},
		{"expire mount's lock", anyMount, s.expireLock},
		{"cut mount from namenodes", anyMount, s.cutFrom(namenodes)},
		{"cut mount from datanodes", anyMount, s.cutFrom(datanodes)},
	}, {
		{"put leader's clock ahead", target{choose: s.chooseLeader}, s.shiftClock(1)},
		{"put leader's clock behind", target{choose: s.chooseLeader}, s.shiftClock(-1)},
		{"shift follower's clock", target{choose: s.chooseFollower}, s.shiftClock(1, -1)},
		{"shift datanode's clock", anyDatanode, s.shiftClock(1, -1)},
		{"shift mount's clock", anyMount, s.shiftClock(1, -1)},
	}}
}

// chooseLeader may also have it write an image, for the next start to load.
func (s *storm) chooseLeader(random *rand.Rand) string {
	if random.IntN(4) == 0 {
		_, _ = s.dfs.Admin().Checkpoint(ctx, &rpc.Empty{}) // it fails if the leader changes
	}
	return s.status().Leader
}

func (s *storm) chooseFollower(random *rand.Rand) string {
	return pick(random, without(namenodes, s.status().Leader))
}

func without(names []string, name string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(other string) bool { return other == name })
}

func (s *storm) waitForNamenodes(name string) {
	s.WaitForStatus(name+" to be back", func(status health.Status) bool { return followers(status) == 2 })
}

func (s *storm) kill(random *rand.Rand, name string) {
	s.Kill(name)
	linger(random)
	s.Restart(name)
}

func (s *storm) stop(random *rand.Rand, name string) {
	s.Stop(name)
	linger(random)
	s.Restart(name)
}

func (s *storm) pause(random *rand.Rand, name string) {
	s.Pause(name)
	linger(random)
	s.Resume(name)
}

func (s *storm) mountNamed(name string) *mount {
	return s.mounts[slices.IndexFunc(s.mounts, func(m *mount) bool { return m.name == name })]
}

// excused tells the workers that their calls to a mount may fail during a harm.
func (s *storm) excused(cause harm) harm {
	return func(random *rand.Rand, name string) {
		life := &s.mountNamed(name).life
		life.Add(1)
		cause(random, name)
		life.Add(1)
	}
}

// endMount ends a mount's process, and starts it again.
func (s *storm) endMount(end func(names ...string)) harm {
	return s.excused(func(random *rand.Rand, name string) {
		end(name)
		linger(random)
		s.ledger.waitForStep(s.mountNamed(name))
		s.Restart(name)
	})
}

// expireLock pauses a mount between reading the counter and appending to it, until the other has taken the lock.
func (s *storm) expireLock(random *rand.Rand, name string) {
	victim := s.mountNamed(name)
	hold := s.counter.holdNext(victim)
	defer hold.release()
	s.waitForLoad(name+" to take the lock", hold.reached.Load)
	s.excused(func(*rand.Rand, string) {
		s.ledger.waitForStep(victim)
		s.Pause(name)
		hold.release()
		before := s.counter.count()
		s.set("lease_timeout=3s")
		s.waitForLoad("the other mount to count", func() bool { return s.counter.count() > before })
		s.set("lease_timeout=1m")
		s.Resume(name)
		s.WaitFor(name+" to have a new session", func() bool { return os.Chmod(victim.dir, 0o755) == nil })
	})(random, name)
}

// freezeDisk sometimes lasts for long enough that the disk counts as hung.
func (s *storm) freezeDisk(random *rand.Rand, name string) {
	s.freezable[name].Freeze()
	defer s.freezable[name].Thaw()
	linger(random)
	time.Sleep(pick(random, []time.Duration{0, time.Second, 3 * time.Second}))
}

// freezeLeader lasts until another leads, and the mounts have found it.
func (s *storm) freezeLeader(_ *rand.Rand, name string) {
	s.freezable[name].Freeze()
	defer s.freezable[name].Thaw()
	s.WaitForStatus("another leader", func(status health.Status) bool { return status.Leader != name })
	before := s.counter.count()
	s.waitForLoad("a mount to count", func() bool { return s.counter.count() > before })
}

func (s *storm) slowDisk(random *rand.Rand, name string) {
	delay := time.Duration(pick(random, []int{50, 300, 1100})) * time.Millisecond
	s.freezable[name].Slow(delay)
	defer s.freezable[name].Thaw()
	time.Sleep(3 * delay)
	linger(random)
}

// cutFrom cuts a victim's links with some of the peers, in one direction.
func (s *storm) cutFrom(peers []string) harm {
	return func(random *rand.Rand, name string) {
		others := without(peers, name)
		random.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
		senders, receivers := []string{name}, others[:1+random.IntN(len(others))]
		if random.IntN(2) == 0 {
			senders, receivers = receivers, senders
		}
		s.note("cut", fmt.Sprint(senders, " to ", receivers))
		defer s.CutOneWay(senders, receivers)()
		linger(random)
		time.Sleep(pick(random, []time.Duration{0, 1500 * time.Millisecond})) // longer than an election takes
	}
}

// shiftClock sets a clock wrong, in one of the directions. What was just deleted must stay in the trash.
func (s *storm) shiftClock(directions ...int) harm {
	const day = 24 * time.Hour
	return func(random *rand.Rand, name string) {
		deleted, began := fmt.Sprint("/deleted", random.Uint64()), time.Now()
		s.must(errors.Join(s.dfs.WriteFile(ctx, deleted, nil, 0o644), s.dfs.Remove(ctx, deleted)))
		shift := time.Duration(pick(random, directions)) * pick(random, []time.Duration{time.Minute, time.Hour, 4 * day, 60 * day})
		s.note("shift", fmt.Sprint(name, " by ", shift))
		s.SetClock(name, shift)
		time.Sleep(time.Second) // the leader looks for what has expired four times a second
		linger(random)
		s.SetClock(name, 0)
		time.Sleep(time.Second) // setting it right is a jump too

		kept := false
		for _, err := range s.dfs.Deletions(ctx, deleted) {
			s.must(err)
			kept = true
		}
		if age := time.Since(began); !kept && age < retention {
			s.t.Errorf("%s left the trash within %v, with the clock of %s shifted by %v", deleted, age, name, shift)
		}
	}
}

// corruptLog kills a namenode, and damages a segment or an image.
func (s *storm) corruptLog(random *rand.Rand, name string) {
	s.Kill(name)
	paths, _ := filepath.Glob(filepath.Join(s.Folder(name), "edits", "*-*"))
	random.Shuffle(len(paths), func(i, j int) { paths[i], paths[j] = paths[j], paths[i] })
	_ = slices.ContainsFunc(paths, func(path string) bool { return rot(random, path) })
	s.Restart(name)
}

// fillDisks leaves a datanode without space for a while, in which it may also restart.
func (s *storm) fillDisks(random *rand.Rand, name string) {
	inMemory, filler := s.disks[name][0], filepath.Join(s.disks[name][1], "filler")
	s.fill(inMemory)
	file, err := os.Create(filler)
	s.must(err)
	s.fails(syscall.Fallocate(int(file.Fd()), 0, 0, diskSize), syscall.ENOSPC) // ext4 keeps what it could give
	s.must(file.Close())
	linger(random)
	if random.IntN(3) == 0 {
		s.Restart(name)
	}
	linger(random)
	s.must(errors.Join(resize(inMemory, diskSize), os.Remove(filler)))
}

// corrupt damages a few of a datanode's files, once it has any.
func (s *storm) corrupt(random *rand.Rand, name string) {
	s.waitForLoad(name+" to hold something", func() (damaged bool) {
		for _, disk := range s.disks[name] {
			for _, paths := range [][]string{largeReplicas(disk), packs(disk)} {
				if len(paths) > 0 && rot(random, pick(random, paths)) {
					damaged = true
				}
			}
		}
		return damaged
	})
}
