// Package health turns a cluster's status into what an admin needs to know:
// whether the data is safe, and what to do about each problem.
package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"dfs/internal/printable"
	"dfs/internal/settings"
	"dfs/rpc"
)

// Level is how bad something is.
type Level int

// The levels, from the least bad.
const (
	OK      Level = iota
	Note          // worth knowing; nothing has failed
	Warning       // something has failed, and everything can still be read
	Danger        // data cannot be read, or cannot be written
)

var levelNames = []string{"ok", "note", "warning", "danger"}

func (l Level) String() string { return levelNames[l] }

// MarshalText writes a level by its name.
func (l Level) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (l *Level) UnmarshalText(text []byte) error {
	level := slices.Index(levelNames, string(text))
	if level < 0 {
		return fmt.Errorf("%q is not a level of health", text)
	}
	*l = Level(level)
	return nil
}

// Problem is one thing that is wrong.
type Problem struct {
	Level  Level  `json:"level"`
	What   string `json:"what"`
	Advice string `json:"advice"`
}

// Report is the verdict on a cluster.
type Report struct {
	Level    Level     `json:"level"`
	Sentence string    `json:"sentence"`
	Problems []Problem `json:"problems"` // the worst first
}

// Judge finds the problems in a status.
func Judge(status *rpc.ClusterStatus) Report {
	report := Report{Problems: []Problem{}}
	report.safeMode(status)
	report.blocks(status)
	report.datanodes(status)
	report.space(status)
	report.states(status)
	report.namenodes(status)
	report.clocks(status)
	report.upgrade(status)
	report.featureLevel(status)
	slices.SortStableFunc(report.Problems, func(a, b Problem) int { return cmp.Compare(b.Level, a.Level) })

	switch {
	case report.Level <= Note:
		report.Sentence = "Healthy: every block has all of its replicas."
	case status.SafeMode == rpc.SafeMode_SAFE_MODE_STARTING:
		report.Sentence = "Starting: " + report.Problems[0].What + "."
	case report.Level == Warning:
		report.Sentence = "Every file can be read, but " + report.Problems[0].What + "."
	default:
		report.Sentence = "Needs attention now: " + report.Problems[0].What + "."
	}
	return report
}

func (r *Report) add(level Level, what, advice string) {
	r.Level = max(r.Level, level)
	r.Problems = append(r.Problems, Problem{level, what, advice})
}

func (r *Report) safeMode(status *rpc.ClusterStatus) {
	what := "the cluster is in safe mode and takes no changes"
	if status.SafeModeReason != "" {
		what += " (" + status.SafeModeReason + ")"
	}
	switch status.SafeMode {
	case rpc.SafeMode_SAFE_MODE_OFF:
	case rpc.SafeMode_SAFE_MODE_STARTING:
		r.add(Warning, what, "Start the datanodes that are down. If they are lost, run: dfs admin safemode leave")
	case rpc.SafeMode_SAFE_MODE_DISK_FULL:
		r.add(Danger, what, "Free some space on the namenode's disk.")
	case rpc.SafeMode_SAFE_MODE_RESTORED:
		r.add(Danger, what, "Stop this namenode and start the newer ones, or put the newer folder back. Or, to go on from this older one, run: dfs admin safemode accept-restore")
	default:
		r.add(Warning, what, "When the work is done, run: dfs admin safemode leave")
	}
}

func (r *Report) blocks(status *rpc.ClusterStatus) {
	if status.SafeMode == rpc.SafeMode_SAFE_MODE_STARTING {
		return // the counts mean nothing until the datanodes have reported
	}
	blocks := status.GetHealth()
	if n := blocks.GetMissing(); n > 0 {
		r.add(Danger, printable.Count(n, "block")+" cannot be read", "Bring back the datanodes and disks that are down. To see the files, run: dfs fsck")
	}
	if n := blocks.GetUnderReplicated(); n > 0 {
		r.add(Warning, "replicas are missing from "+printable.Count(n, "block"), repairAdvice(status))
	}
	if n := blocks.GetCorruptReplicas(); n > 0 {
		r.add(Warning, printable.Count(n, "replica")+" failed a checksum", "They are replaced from good ones. If more appear, check the disks.")
	}
	if n := blocks.GetMisplaced(); n > 0 {
		r.add(Note, "the replicas of "+printable.Count(n, "block")+" are on too few racks", "They are moved once another rack has a live datanode with room.")
	}
	if n := blocks.GetUnknownReplicas(); n > 0 {
		r.add(Note, "the namenode knows nothing of "+printable.Count(n, "replica"),
			"They are kept in case a newer namenode folder turns up. To delete them, run: dfs admin safemode discard-unknown")
	}
}

func repairAdvice(status *rpc.ClusterStatus) string {
	switch live := len(datanodesIn(status, "live")); {
	case status.Health.Tasks > 0:
		return "They are being copied. To see the files, run: dfs fsck"
	case len(datanodesIn(status, "stale")) > 0:
		return "Copying starts once a silent datanode counts as dead, after " + settings.DeadAfter.Format(status.Settings) + ". To see the files, run: dfs fsck"
	case live < settings.Replication.Get(status.Settings):
		return fmt.Sprintf("With %s there is nowhere to copy to: add datanodes, or lower the replication.", printable.Count(live, "live datanode"))
	}
	return "They are copied where there is a datanode with room. To see the files, run: dfs fsck"
}

// datanodesIn returns the datanodes that are in a state.
func datanodesIn(status *rpc.ClusterStatus, state string) (names []string) {
	for _, node := range status.Datanodes {
		if node.State == state {
			names = append(names, node.Node.GetName())
		}
	}
	return names
}

// namesWithVerb returns "dn1 is" or "dn1, dn2 are", and shortens a long list.
func namesWithVerb(names []string) string {
	const most = 5
	switch {
	case len(names) == 1:
		return names[0] + " is"
	case len(names) > most:
		return fmt.Sprintf("%s and %d more are", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ") + " are"
}

var datanodeStates = []struct {
	state        string
	level        Level
	what, advice string
}{
	{"dead", Warning, "dead", "Start each with dfs datanode DIR or, if it is gone for good, run: dfs admin forget NAME"},
	{"stale", Warning, "not answering", "Check the machine and its network, or start the node with: dfs datanode DIR"},
	{"decommissioning", Note, "being decommissioned", "Keep it running until it shows as decommissioned."},
	{"decommissioned", Note, "decommissioned", "Switch it off, and run: dfs admin forget NAME"},
	{"entering-maintenance", Note, "entering maintenance", "Keep it running until it shows as maintenance."},
	{"maintenance", Note, "in maintenance", "When it is back, run: dfs admin maintenance NAME --end"},
}

func (r *Report) datanodes(status *rpc.ClusterStatus) {
	for _, kind := range datanodeStates {
		if names := datanodesIn(status, kind.state); len(names) > 0 {
			r.add(kind.level, namesWithVerb(names)+" "+kind.what, kind.advice)
		}
	}
	r.disks(status)
	live, needed := len(datanodesIn(status, "live")), min(2, settings.Replication.Get(status.Settings), max(1, len(status.Datanodes)))
	if live < needed && status.SafeMode != rpc.SafeMode_SAFE_MODE_STARTING {
		r.add(Danger, fmt.Sprintf("nothing can be written with %s", printable.Count(live, "live datanode")), "Start or add datanodes.")
	} else if hung := withHungDisks(status); hung > 0 && live-hung < needed {
		r.add(Danger, "nothing can be written while the disks of "+printable.Count(hung, "datanode")+" are hung", "Writes wait for up to io_timeout. Check those disks.")
	}
}

// Space is the room on the live datanodes, counting every replica.
type Space struct{ Capacity, Used, Free uint64 }

// SpaceOf adds up the live datanodes.
func SpaceOf(status *rpc.ClusterStatus) (space Space) {
	for _, node := range status.Datanodes {
		if node.State == "live" {
			space.Capacity += node.CapacityBytes
			space.Used += node.UsedBytes
			space.Free += node.FreeBytes
		}
	}
	return space
}

func (r *Report) space(status *rpc.ClusterStatus) {
	space := SpaceOf(status)
	if space.Free >= space.Capacity/20 {
		return
	}
	advice := "Delete files, or add disks or datanodes."
	if trash := status.GetTrash().GetBytes(); trash > 0 {
		advice += fmt.Sprintf(" The trash holds %s; to free that, run: dfs trash empty --all-users", printable.Size(trash))
	}
	r.add(Warning, "the datanodes have only "+printable.Size(space.Free)+" free", advice)
}

func (r *Report) namenodes(status *rpc.ClusterStatus) {
	var down []string
	voters := 0
	for _, node := range status.Namenodes {
		if node.Voter {
			voters++
		}
		if !node.Live && !Diverged(node) {
			down = append(down, node.Name)
		}
	}
	if len(down) > 0 {
		r.add(Warning, namesWithVerb(down)+" not answering", "If one is running, check its disk and its network. Start each other with: dfs namenode DIR")
	}
	if len(status.Namenodes)-len(down) <= 1 {
		r.add(Note, "the metadata has only one copy, on "+status.Leader, "If that disk is lost, so is every file. Run three namenodes, on separate disks.")
	} else if voters == 2 {
		r.add(Note, "two namenodes vote, so the cluster stops if either does", "Add a third, with: dfs invite namenode")
	}
}

func (r *Report) upgrade(status *rpc.ClusterStatus) {
	if status.UpgradeStarted != 0 {
		r.add(Note, "an upgrade has been under way since "+time.Unix(0, status.UpgradeStarted).Format(time.DateTime)+", and deleting frees no space",
			"When the new version has proved itself, run: dfs admin upgrade finalize")
	}
}
