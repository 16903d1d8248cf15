package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"dfs/internal/health"
	"dfs/rpc"
	"dfs/test/cluster"
)

var (
	faultCount = flag.Int("faults", 40, "how many faults TestRandomFaults causes")
	seed       = flag.Uint64("seed", 1, "chooses the load, the faults and the power cuts")
)

const (
	workers        = 4
	faultsPerRound = 40
	diskSize       = 512 * miB
)

var (
	namenodes = []string{"nn1", "nn2", "nn3"}
	datanodes = []string{"dn1", "dn2", "dn3", "dn4", "dn5", "dn6", "dn7"}
)

// storm causes faults in rounds. At any time they touch at most two datanodes, one
// namenode and one mount. Only one datanode and one namenode in a round lose data,
// as every file has at least two replicas, and the cluster heals before the next round.
type storm struct {
	*rig
	random  *rand.Rand
	disks   map[string][]string // by datanode
	mounts  []*mount
	workers []*worker
	// These lose data in this round.
	rotten, rottenNamenode string

	mu      sync.Mutex
	history []string
	counts  map[string]int
}

// TestRandomFaults checks every acknowledged byte while nodes, disks and mounts fail.
func TestRandomFaults(t *testing.T) {
	s := newStorm(t)
	for left := *faultCount; left > 0 && !t.Failed(); left -= faultsPerRound {
		s.round(min(left, faultsPerRound))
		s.heal()
	}
	var steps, verified int64
	for _, w := range s.workers {
		s.must(w.deleteEverything())
		steps, verified = steps+int64(w.steps), verified+w.verified
	}
	s.waitUntilEmpty()
	t.Logf("seed %d: %d operations, %d MiB read and compared, and %d faults: %v", *seed, steps, verified/miB, *faultCount, s.counts)
}

func newStorm(t *testing.T) *storm {
	s := &storm{random: seeded(*seed), disks: map[string][]string{}, counts: map[string]int{}}
	s.rig = start(t, cluster.Options{
		Namenodes: len(namenodes), Datanodes: len(datanodes),
		Settings: []string{"dead_after=1s", "trash_retention=1s"},
		Timeout:  5*time.Minute + time.Duration(*faultCount)*5*time.Second,
	})
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("seed %d; the last faults were:\n%s", *seed, s.history[max(0, len(s.history)-4*faultsPerRound):])
		}
	})
	for _, name := range datanodes {
		s.disks[name] = s.newDisks(name, 2, diskSize)
	}
	second := s.NewMount()
	s.mounts = []*mount{{name: "mount", dir: s.Mount}, {name: second.Name, dir: second.Dir}}
	for i := range workers {
		w := &worker{
			random: s.fork(), dfs: s.dfs, mounts: s.mounts, dir: fmt.Sprint("/worker", i+1),
			files: map[string][]byte{}, abandoned: map[string]bool{}, writtenIn: map[string]int64{},
		}
		s.must(s.dfs.Mkdir(ctx, w.dir, 0o755))
		s.workers = append(s.workers, w)
	}
	s.WaitForStatus("three voters", inStep)
	return s
}

func followers(status health.Status) (count int) {
	for _, node := range status.Namenodes {
		if node.State == "follower" {
			count++
		}
	}
	return count
}

// inStep says that three namenodes have the whole log.
func inStep(status health.Status) bool {
	return followers(status) == 2 && !slices.ContainsFunc(status.Namenodes, func(node health.Namenode) bool { return node.Lag > 0 })
}

// fork returns a source of randomness for another goroutine.
func (s *storm) fork() *rand.Rand { return seeded(s.random.Uint64()) }

// round runs the load during a number of faults.
func (s *storm) round(faults int) {
	s.set("lease_timeout=1m", "scrub_interval=10s")
	order := slices.Clone(datanodes)
	s.random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	s.rotten, s.rottenNamenode = order[0], pick(s.random, namenodes)

	var left atomic.Int64
	left.Store(int64(faults))
	var running sync.WaitGroup
	for _, fault := range []func(*rand.Rand){
		func(random *rand.Rand) { s.hurtDatanode(random, pick(random, []string{order[0], order[0], order[1]})) },
		func(random *rand.Rand) { s.hurtDatanode(random, pick(random, order[2:])) },
		s.hurtNamenode,
		s.hurtMount,
	} {
		random := s.fork()
		running.Go(func() {
			for linger(random); !s.t.Failed() && left.Add(-1) >= 0; linger(random) {
				fault(random)
			}
		})
	}
	for _, w := range s.workers {
		running.Go(func() {
			for left.Load() >= 0 && !s.t.Failed() {
				s.must(w.step())
				time.Sleep(5 * time.Millisecond) // leaves the machine to the cluster
			}
		})
	}
	running.Wait()
	if s.t.Failed() {
		s.t.FailNow()
	}
}

// heal waits until all damage has been found and repaired, and reads everything.
func (s *storm) heal() {
	s.note("heal", s.rotten)
	s.set("lease_timeout=1s", "scrub_interval=1s") // dead mounts keep their blocks open
	s.Restart(s.rotten)                            // a running store does not read its tables
	s.waitForScrub(s.rotten)
	s.waitForDisks(s.rotten, s.disks[s.rotten])
	s.WaitForHealth()
	s.WaitForStatus("the namenodes to be in step", inStep)
	for _, w := range s.workers {
		s.must(w.audit())
	}
}

// linger waits for a time that is mostly short, and sometimes longer than dead_after.
func linger(random *rand.Rand) {
	time.Sleep(time.Duration(random.Int64N(pick(random, []int64{100, 600, 600, 2000}) * int64(time.Millisecond))))
}

func (s *storm) note(event, name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.history = append(s.history, fmt.Sprintln(time.Now().Format("15:04:05.000"), event, name))
}

// during counts a fault, and returns what notes its end.
func (s *storm) during(fault, name string) (end func()) {
	s.note(fault, name)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[fault]++
	return func() { s.note("end of "+fault, name) }
}

// hurtProcess kills, stops or pauses a node, and brings it back. A mount's life
// may be given, to tell the workers.
func (s *storm) hurtProcess(random *rand.Rand, role, name string, life *atomic.Int64) {
	how := pick(random, []string{"kill", "kill", "kill", "stop", "pause", "pause"})
	defer s.during(how+" "+role, name)()
	if how == "pause" {
		s.Pause(name)
		linger(random)
		s.Resume(name)
		return
	}
	if life != nil {
		life.Add(1)
		defer life.Add(1)
	}
	if how == "kill" {
		s.Kill(name)
	} else {
		s.Stop(name)
	}
	linger(random)
	s.Restart(name)
}

func (s *storm) hurtMount(random *rand.Rand) {
	victim := pick(random, s.mounts)
	s.hurtProcess(random, "mount", victim.name, &victim.life)
	linger(random)
}

func (s *storm) hurtNamenode(random *rand.Rand) {
	role, name, leader := "follower", pick(random, namenodes), s.status().Leader
	if name == leader || random.IntN(3) == 0 {
		role, name = "leader", leader
	}
	if random.IntN(4) == 0 {
		_, _ = s.dfs.Admin().Checkpoint(ctx, &rpc.Empty{}) // it fails if the leader changes
	}
	if name == s.rottenNamenode && random.IntN(2) == 0 {
		s.corruptLog(random, name)
	} else {
		s.hurtProcess(random, role, name, nil)
	}
	s.WaitForStatus(name+" to be back", func(status health.Status) bool { return followers(status) == 2 })
	linger(random)
}

// corruptLog kills a namenode, and damages a segment or an image.
func (s *storm) corruptLog(random *rand.Rand, name string) {
	defer s.during("corrupt namenode", name)()
	s.Kill(name)
	paths, _ := filepath.Glob(filepath.Join(s.Folder(name), "edits", "*-*"))
	random.Shuffle(len(paths), func(i, j int) { paths[i], paths[j] = paths[j], paths[i] })
	_ = slices.ContainsFunc(paths, func(path string) bool { return rot(random, path) })
	s.Restart(name)
}

func (s *storm) hurtDatanode(random *rand.Rand, name string) {
	disks := s.disks[name]
	switch roll := random.IntN(8); {
	case roll == 0:
		s.fillDisks(random, name)
	case roll == 1 && name == s.rotten:
		defer s.during("replace disk", name)()
		s.replaceDisk(name, pick(random, disks), diskSize)
	case roll < 7 && name == s.rotten && s.corrupt(random, name):
	default:
		s.hurtProcess(random, "datanode", name, nil)
	}
	s.waitForDisks(name, disks)
}

// fillDisks leaves a datanode without space for a while, in which it may also restart.
func (s *storm) fillDisks(random *rand.Rand, name string) {
	defer s.during("fill disks", name)()
	for _, disk := range s.disks[name] {
		s.fill(disk)
	}
	linger(random)
	if random.IntN(3) == 0 {
		s.Restart(name)
	}
	linger(random)
	for _, disk := range s.disks[name] {
		s.must(resize(disk, diskSize))
	}
}

// corrupt damages a few of a datanode's files, if it has any.
func (s *storm) corrupt(random *rand.Rand, name string) (damaged bool) {
	for _, disk := range s.disks[name] {
		for _, paths := range [][]string{largeReplicas(disk), packs(disk)} {
			if len(paths) > 0 && rot(random, pick(random, paths)) {
				damaged = true
			}
		}
	}
	if damaged {
		s.during("corrupt datanode", name)
	}
	return damaged
}
