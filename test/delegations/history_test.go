package delegations

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"dfs/internal/health"
	"dfs/internal/require"
	"dfs/test/cluster"
)

var rounds = flag.Int("rounds", 1, "how often the history meets each fault")

// operation is a line of testdata/worker.py. A size stands for a file.
type operation struct {
	directory         int
	kind              string
	name, other, size int
	failed            bool
}

// sizes is the state of one directory: the size of the file under each name, or 0.
type sizes [3]int

// apply says whether an operation can have had its outcome in a state, and returns the next state.
func (s sizes) apply(op operation) (bool, sizes) {
	found := s[op.name]
	if op.failed {
		return op.kind != "put" && (found == 0 || op.kind == "move" && s[op.other] != 0), s
	}
	switch op.kind {
	case "open":
		return found == op.size, s
	case "put":
		s[op.name] = op.size
		return true, s
	case "move":
		free := s[op.other] == 0
		s[op.name], s[op.other] = 0, found
		return found != 0 && free, s
	}
	s[op.name] = 0
	return found != 0, s
}

var model = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		byDirectory := map[int][]porcupine.Operation{}
		for _, call := range history {
			directory := call.Input.(operation).directory
			byDirectory[directory] = append(byDirectory[directory], call)
		}
		return slices.Collect(maps.Values(byDirectory))
	},
	Init: func() any { return sizes{} },
	Step: func(state, input, _ any) (bool, any) { return state.(sizes).apply(input.(operation)) },
}

var namenodes = []string{"nn1", "nn2", "nn3"}

// site is a cluster with three mounts, each of which has a reader and a changer at work.
type site struct {
	*cluster.Cluster
	t       *testing.T
	mounts  []mount
	workers []*cluster.Process
}

func TestHistoriesOfThreeMountsAreLinearizable(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	for round := range *rounds {
		victim := s.mounts[round%len(s.mounts)]
		for _, fault := range []func(mount) (mend func()){s.pauseMount, s.deafenMount, s.muteMount, s.killLeader, s.pauseLeader, s.isolateLeaderWithMount} {
			s.waitForProgress(s.mounts...)
			mend := fault(victim)
			s.waitForProgress(slices.DeleteFunc(slices.Clone(s.mounts), func(m mount) bool { return m == victim })...)
			mend()
			s.WaitForStatus("every namenode to be back", func(status health.Status) bool {
				return !slices.ContainsFunc(status.Namenodes, func(node health.Namenode) bool { return node.State == "down" })
			})
		}
	}
	s.waitForProgress(s.mounts...)

	history := s.finish()
	for _, directory := range model.Partition(history) {
		if !porcupine.CheckOperations(model, directory) {
			t.Fatalf("no order explains these operations:\n%s", describe(directory))
		}
	}
	t.Logf("%d operations are linearizable", len(history))
}

func describe(history []porcupine.Operation) (text string) {
	slices.SortFunc(history, func(a, b porcupine.Operation) int { return int(a.Call - b.Call) })
	for _, call := range history {
		text += fmt.Sprintf("worker %d, %v to %v: %+v\n", call.ClientId, time.Duration(call.Call-history[0].Call), time.Duration(call.Return-history[0].Call), call.Input)
	}
	return text
}

func startSite(t *testing.T) *site {
	const directories = 400
	options := cluster.Options{Namenodes: 3, Datanodes: 1, Links: true, Settings: []string{"replication=1"}, Timeout: time.Duration(*rounds) * 5 * time.Minute}
	s := &site{Cluster: cluster.Start(t, options), t: t}
	s.Shell(fmt.Sprintf("cd $M; mkdir -p {0..%d}/sub new/{0..5}", directories-1))
	script, err := filepath.Abs("testdata/worker.py")
	require.OK(t, err)
	for range 3 {
		m := newMount(t, s.Cluster)
		s.mounts = append(s.mounts, m)
		for _, role := range []string{"reader", "changer"} {
			worker := s.Script(fmt.Sprintf("exec python3 %s %s %s %d %d >history%[4]d", script, m.Dir, role, len(s.workers), directories))
			s.workers = append(s.workers, s.Background(role, worker))
		}
	}
	return s
}

// waitForProgress waits until each mount has made some changes, and has answered from its delegations.
func (s *site) waitForProgress(mounts ...mount) {
	s.t.Helper()
	goals := map[string]int{`dfs_mount_request_duration_seconds_count{op="rename"}`: 15, "dfs_mount_delegation_hits_total": 50}
	var reached []func() bool
	for _, m := range mounts {
		for metric, more := range goals {
			goal := m.metric(metric) + more
			reached = append(reached, func() bool { return m.metric(metric) >= goal })
		}
	}
	for _, condition := range reached {
		s.WaitFor("the mounts to go on with delegations", condition)
	}
}

func (s *site) finish() (history []porcupine.Operation) {
	s.Run("touch", "stop")
	for id, worker := range s.workers {
		require.OK(s.t, worker.Wait())
		lines, err := os.ReadFile(fmt.Sprint(s.Dir, "/history", id))
		require.OK(s.t, err)
		for line := range strings.Lines(string(lines)) {
			var op operation
			call := porcupine.Operation{ClientId: id}
			_, err := fmt.Sscan(line, &op.directory, &op.kind, &op.name, &op.other, &op.size, &op.failed, &call.Call, &call.Return)
			require.OK(s.t, err)
			call.Input = op
			history = append(history, call)
		}
	}
	return history
}

func (s *site) pauseMount(m mount) func() {
	s.Pause(m.Name)
	return func() { s.Resume(m.Name) }
}

func (s *site) deafenMount(m mount) func() { return s.CutOneWay(namenodes, []string{m.Name}) }
func (s *site) muteMount(m mount) func()   { return s.CutOneWay([]string{m.Name}, namenodes) }

func (s *site) killLeader(mount) func() {
	leader := s.Status().Leader
	s.Kill(leader)
	return func() { s.Restart(leader) }
}

func (s *site) pauseLeader(mount) func() {
	leader := s.Status().Leader
	s.Pause(leader)
	return func() { s.Resume(leader) }
}

// isolateLeaderWithMount leaves one mount with the old leader, while the others go to a new one.
func (s *site) isolateLeaderWithMount(m mount) func() {
	leader := s.Status().Leader
	minority := []string{leader, m.Name}
	majority := slices.DeleteFunc(slices.Clone(namenodes), func(name string) bool { return name == leader })
	there, back := s.CutOneWay(minority, majority), s.CutOneWay(majority, minority)
	return func() {
		there()
		back()
	}
}
