package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"dfs/internal/config"
	"dfs/internal/health"
	"dfs/test/cluster"
)

var (
	faultCount = flag.Int("faults", 40, "how many faults TestRandomFaults causes; it causes at least one of each kind")
	leftOut    = flag.String("without", "^$", "a regular expression for the kinds of fault that TestRandomFaults leaves out")
	seed       = flag.Uint64("seed", 1, "chooses the load, the faults and the power cuts")
)

const (
	workers        = 4
	faultsPerRound = 40
	diskSize       = 512 * miB
	// stepsBetweenFaults lets the next fault of a series meet workers that are busy, and not ones that still wait.
	stepsBetweenFaults = 20
)

var (
	namenodes = []string{"nn1", "nn2", "nn3"}
	datanodes = []string{"dn1", "dn2", "dn3", "dn4", "dn5", "dn6", "dn7"}
)

// storm causes faults in rounds. At any time they touch at most two datanodes, one namenode,
// one mount and one clock. Only one datanode and one namenode in a round lose data, as every
// file has at least two replicas, and the cluster heals before the next round.
type storm struct {
	*rig
	random *rand.Rand
	// Each datanode has a disk in memory, and then one that can be frozen.
	disks      map[string][]string
	freezable  map[string]*cluster.Disk // also of the namenodes
	mounts     []*mount
	workers    []*worker
	counter    *counter
	overwriter *overwriter
	ledger     *ledger
	series     []*series
	// order is this round's order of the datanodes. The first loses data, as does rottenNamenode.
	order          []string
	rottenNamenode string

	mu      sync.Mutex
	history []string
	counts  map[string]int
}

// series is faults that follow each other, beside those of the other series.
type series struct {
	kinds []fault
	next  []fault // what is left of a shuffle of kinds
}

// TestRandomFaults checks every acknowledged byte, a lock, a database and the trash, while nodes, disks, links,
// clocks and mounts fail.
func TestRandomFaults(t *testing.T) {
	s := newStorm(t)
	began := time.Now()
	for left := *faultCount; left > 0 && !t.Failed(); left = *faultCount - s.caused() {
		s.round(min(left, faultsPerRound))
		s.heal()
		t.Logf("%d faults in %v", s.caused(), time.Since(began).Round(time.Second))
	}
	mean := time.Since(began) / time.Duration(s.caused())
	for _, series := range s.series {
		for _, kind := range series.kinds {
			if s.counts[kind.name] == 0 {
				t.Errorf("there was no fault of the kind %q", kind.name)
			}
		}
	}
	s.set("trash_retention=1s")
	var verified int64
	for _, w := range s.workers {
		s.must(w.deleteEverything())
		verified += w.verified
	}
	s.must(s.dfs.Remove(ctx, counterFile))
	s.must(s.dfs.RemoveAll(ctx, overwritten))
	s.waitUntilEmpty()
	t.Logf("seed %d: %d operations, %d MiB read and compared, %d counts under the lock, and %d faults at %v each: %v",
		*seed, s.steps(), verified/miB, len(s.counter.acknowledged), s.caused(), mean.Round(10*time.Millisecond), s.counts)
	t.Logf("with overwriting on: %d operations, %d and %d transactions of SQLite, and %d kills of it",
		s.overwriter.operations, len(s.ledger.acknowledged[s.mounts[0]]), len(s.ledger.acknowledged[s.mounts[1]]), s.ledger.kills)
}

func newStorm(t *testing.T) *storm {
	s := &storm{random: seeded(*seed), disks: map[string][]string{}, freezable: map[string]*cluster.Disk{}, counts: map[string]int{}}
	s.rig = start(t, cluster.Options{
		Namenodes: len(namenodes), Datanodes: len(datanodes), Clocks: true, Links: true,
		Settings: []string{"dead_after=1s", fmt.Sprint("trash_retention=", retention)},
		Timeout:  5*time.Minute + time.Duration(*faultCount)*5*time.Second,
	})
	t.Cleanup(s.explainFailure)
	s.makeDisks()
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
	s.must(writeFile(s.Mount+counterFile, nil))
	s.counter = &counter{acknowledged: map[int]string{}}
	s.allowOverwriting()
	s.overwriter = &overwriter{rig: s.rig, random: s.fork(), mounts: s.mounts}
	s.ledger = s.newLedger(s.mounts)
	unwanted := regexp.MustCompile(*leftOut)
	for _, kinds := range s.allFaults() {
		if kinds = slices.DeleteFunc(kinds, func(kind fault) bool { return unwanted.MatchString(kind.name) }); len(kinds) > 0 {
			s.series = append(s.series, &series{kinds: kinds})
		}
	}
	return s
}

func (s *storm) makeDisks() {
	s.WaitForStatus("three voters", inStep)
	for _, name := range namenodes {
		s.Stop(name)
		s.freezable[name] = s.MoveToDisk(s.Folder(name), cluster.DiskOptions{})
		s.Restart(name)
	}
	for _, name := range datanodes {
		disks := []string{filepath.Join(s.Dir, "disks", name+"-1"), filepath.Join(s.Dir, "disks", name+"-2")}
		s.mountDisk(disks[0], diskSize)
		s.disks[name], s.freezable[name] = disks, s.NewDisk(disks[1], cluster.DiskOptions{Size: diskSize})
		s.configure(name, func(node *config.Node) { node.Disks = disks })
	}
	for _, name := range datanodes {
		s.waitForDisks(name, s.disks[name])
	}
	s.WaitForStatus("three voters", inStep)
}

// explainFailure prints the last faults, and saves them all between the lines of all the logs.
func (s *storm) explainFailure() {
	if !s.t.Failed() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	lines := slices.AppendSeq(slices.Clone(s.history), strings.Lines(s.Logs()))
	lines = slices.DeleteFunc(lines, func(line string) bool { return !strings.HasPrefix(line, "time=") })
	slices.Sort(lines)
	dir, err := os.MkdirTemp("", "dfs-faults-")
	s.must(err)
	s.must(os.WriteFile(filepath.Join(dir, "timeline"), []byte(strings.Join(lines, "")), 0o644))
	s.must(os.WriteFile(filepath.Join(dir, "logs"), []byte(s.Logs()), 0o644))
	s.t.Logf("seed %d; the whole logs are in %s, and the last faults were:\n%s",
		*seed, dir, strings.Join(s.history[max(0, len(s.history)-faultsPerRound):], ""))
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
	s.order = slices.Clone(datanodes)
	s.random.Shuffle(len(s.order), func(i, j int) { s.order[i], s.order[j] = s.order[j], s.order[i] })
	s.rottenNamenode = pick(s.random, namenodes)

	var over atomic.Bool
	var load sync.WaitGroup
	repeat := func(step func() error, pause time.Duration) {
		load.Go(func() {
			// The last step comes after the last fault, so that each mount ends the session of the one before it.
			for last := false; !last && !s.t.Failed(); time.Sleep(pause) {
				last = over.Load()
				if err := step(); err != nil && !s.t.Failed() {
					s.note("FAILURE", err.Error())
					s.t.Error(err)
				}
			}
		})
	}
	for _, w := range s.workers {
		repeat(w.step, 5*time.Millisecond) // the pause leaves the machine to the cluster
	}
	for _, m := range s.mounts {
		repeat(func() error { return s.counter.step(m) }, 20*time.Millisecond)
		random := s.fork()
		repeat(func() error { return s.ledger.step(random, m) }, 200*time.Millisecond)
	}
	repeat(s.overwriter.step, 50*time.Millisecond)
	s.causeFaults(faults)
	over.Store(true)
	if s.t.Failed() {
		s.abort()
	}
	load.Wait()
	if s.t.Failed() {
		s.t.FailNow()
	}
}

// abort ends every process with its stacks in its log, and so ends the calls of the load.
func (s *storm) abort() {
	s.note("abort", "the test has failed")
	for _, name := range slices.Concat([]string{s.mounts[0].name, s.mounts[1].name}, datanodes, namenodes) {
		if s.Running(name) {
			s.Signal(name, syscall.SIGQUIT)
		}
	}
	time.Sleep(time.Second) // for the stacks to be written
	s.KillAll()
	_ = s.dfs.Close() // the calls fail either way
}

// waitForLoad waits for something that the load brings about, unless a failure has ended the load.
func (s *storm) waitForLoad(what string, condition func() bool) {
	s.t.Helper()
	s.WaitFor(what, func() bool { return condition() || s.t.Failed() })
}

// causeFaults runs every series. In the first round, each goes through all its kinds.
func (s *storm) causeFaults(faults int) {
	var spare atomic.Int64
	spare.Store(int64(faults))
	owed := make([]int, len(s.series))
	if s.caused() == 0 {
		for i, series := range s.series {
			owed[i] = len(series.kinds)
			spare.Add(-int64(owed[i]))
		}
	}
	var running sync.WaitGroup
	for i, series := range s.series {
		random := s.fork()
		running.Go(func() {
			for linger(random); !s.t.Failed() && (owed[i] > 0 || spare.Add(-1) >= 0); linger(random) {
				owed[i]--
				s.cause(random, series.draw(random))
			}
		})
	}
	running.Wait()
}

func (s *series) draw(random *rand.Rand) fault {
	if len(s.next) == 0 {
		s.next = slices.Clone(s.kinds)
		random.Shuffle(len(s.next), func(i, j int) { s.next[i], s.next[j] = s.next[j], s.next[i] })
	}
	drawn := s.next[0]
	s.next = s.next[1:]
	return drawn
}

func (s *storm) cause(random *rand.Rand, kind fault) {
	victim := kind.choose(random)
	s.note(kind.name, victim)
	kind.cause(random, victim)
	s.note("end of "+kind.name, victim)
	if kind.settle != nil {
		kind.settle(victim)
	}
	before := s.steps()
	s.waitForLoad("the workers to go on after "+kind.name, func() bool { return s.steps() >= before+stepsBetweenFaults })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[kind.name]++
}

func (s *storm) steps() (steps int64) {
	for _, w := range s.workers {
		steps += w.steps.Load()
	}
	return steps
}

func (s *storm) caused() (faults int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, count := range s.counts {
		faults += count
	}
	return faults
}

// heal waits until all damage has been found and repaired, and reads everything.
func (s *storm) heal() {
	rotten := s.order[0]
	s.note("heal", rotten)
	s.set("scrub_interval=1s")
	s.Restart(rotten) // a running store does not read its tables
	s.waitForScrub(rotten)
	s.waitForDisks(rotten, s.disks[rotten])
	s.WaitForHealth()
	s.WaitForStatus("the namenodes to be in step", inStep)
	for _, w := range s.workers {
		s.must(w.audit())
	}
	s.overwriter.audit()
	s.ledger.audit()
	lines, err := s.dfs.ReadFile(ctx, counterFile)
	s.must(err)
	s.must(s.counter.check(lines))
}

// linger waits for a time that is mostly short, and sometimes longer than dead_after.
func linger(random *rand.Rand) {
	time.Sleep(time.Duration(random.Int64N(pick(random, []int64{100, 600, 600, 2000}) * int64(time.Millisecond))))
}

// note adds to the history, in the form of the processes' logs.
func (s *storm) note(event, subject string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.history = append(s.history, fmt.Sprintf("time=%s TEST %s: %s\n", time.Now().Format("2006-01-02T15:04:05.000Z07:00"), event, subject))
}
