// Package health turns a cluster's status into what an admin needs to know:
// whether the data is safe, and what to do about each problem.
package health

import (
	"cmp"
	"fmt"
	"slices"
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
	report.disks(status)
	report.writes(status)
	report.space(status)
	report.states(status)
	report.namenodes(status)
	report.clocks(status)
	report.certificates(status, time.Now())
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
		r.add(Warning, what, "Start the datanodes that are down"+inBrackets(downDatanodes(status))+". If they are lost, run: dfs admin safemode leave")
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
		r.add(Danger, printable.Count(n, "block")+" cannot be read", MissingAdvice(status)+" To see the files, run: dfs fsck")
	}
	if n := blocks.GetUnderReplicated(); n > 0 {
		r.add(Warning, "replicas are missing from "+printable.Count(n, "block"), repairAdvice(status))
	}
	if n := blocks.GetCorruptReplicas(); n > 0 {
		r.add(Warning, printable.Count(n, "replica")+" failed a checksum", "Each is replaced if its block has a good one. If more appear, check the disks.")
	}
	if n := blocks.GetMisplaced(); n > 0 {
		r.add(Note, "the replicas of "+printable.Count(n, "block")+" are on too few racks", "They are moved once another rack has a live datanode with room.")
	}
	if n := blocks.GetUnknownReplicas(); n > 0 {
		r.add(Note, "the namenode knows nothing of "+printable.Count(n, "replica"),
			"They are kept in case a newer namenode folder turns up. To delete them, run: dfs admin safemode discard-unknown")
	}
}

// MissingAdvice says why some blocks cannot be read, and what brings them back.
func MissingAdvice(status *rpc.ClusterStatus) string {
	const salvage = "Restore the files from elsewhere, or save what is left of each with dfs fsck --salvage."
	absent := downDatanodes(status)
	for _, node := range status.Datanodes {
		for _, disk := range node.Disks {
			if disk.Failure != "" && !isDown(node) {
				absent = append(absent, "the disk "+disk.Path+" of "+node.Node.GetName())
			}
		}
	}
	switch corrupt := status.GetHealth().GetCorruptReplicas() > 0; {
	case len(absent) > 0 && corrupt:
		return "Bring back " + listNames(absent) + ". That does not help a block whose replicas are all corrupt."
	case len(absent) > 0:
		return "Bring back " + listNames(absent) + "."
	case corrupt:
		return "No datanode or disk is down, but replicas are corrupt. " + salvage
	}
	return "No datanode or disk is down, and none has these blocks. They were on a disk or a datanode that has been removed, " +
		"or were freed after the backup that the cluster was restored from. " + salvage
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

func (r *Report) upgrade(status *rpc.ClusterStatus) {
	if status.UpgradeStarted != 0 {
		r.add(Note, "an upgrade has been under way since "+time.Unix(0, status.UpgradeStarted).Format(time.DateTime)+", and deleting frees no space",
			"When the new version has proved itself, run: dfs admin upgrade finalize")
	}
}
