// Package safemode decides when the leader refuses changes, and which it still takes.
//
// There are four reasons: a newer log may exist, an admin asked for it, the datanodes have not
// yet reported their blocks, or the namenode's disk is nearly full. No replica is copied or
// deleted for any of the first three. The traits in rpc/operations.go say which requests pass.
package safemode

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"dfs/internal/disk"
	"dfs/internal/settings"
	"dfs/internal/wake"
	"dfs/nn/replicated"
	"dfs/nn/restore"
	"dfs/rpc"
)

// manual exists while an admin wants safe mode. It is logged, so that it outlasts the leader.
const manual replicated.ClusterKey = "safe-mode"

// minFreeDisk leaves room to log the deletions that may free some more.
const minFreeDisk = 32 << 20

// Node holds the reasons for safe mode that belong to one namenode, and not to a term.
// So a namenode that was ready as a follower stays ready as a leader.
type Node struct {
	name      string
	started   chan struct{}
	startOnce sync.Once
	diskLow   atomic.Bool
}

// NewNode returns the conditions of a namenode that is starting.
func NewNode(name string) *Node { return &Node{name: name, started: make(chan struct{})} }

// Started is closed once the blocks have been reported, or an admin has ended the wait.
func (n *Node) Started() <-chan struct{} { return n.started }

// HasStarted says whether Started is closed.
func (n *Node) HasStarted() bool { return wake.Closed(n.started) }

// MarkStarted ends the wait for the datanodes' reports.
func (n *Node) MarkStarted() { n.startOnce.Do(func() { close(n.started) }) }

// DiskLow says whether the last CheckDisk found the disk nearly full.
func (n *Node) DiskLow() bool { return n.diskLow.Load() }

// CheckDisk looks at the free space in the namenode's folder. The caller sets logFull if a write to the log found none.
func (n *Node) CheckDisk(fs disk.FS, dir string, logFull bool, logger *slog.Logger) {
	_, free, err := fs.Space(dir)
	low := err == nil && free < minFreeDisk || logFull
	if n.diskLow.Swap(low) != low && low {
		logger.Warn("the namenode's disk is nearly full", "folder", dir, "free", settings.FormatSize(free))
	}
}

// Blocks is what safe mode needs of the repair engine.
type Blocks interface {
	Reported() (ready bool, progress string)
	DiscardUnknown()
}

// Leader is the safe mode of one term.
type Leader struct {
	*Node
	Log      replicated.Committer
	State    *replicated.State
	Blocks   Blocks
	Restore  *restore.Check
	Acceptor restore.Acceptor
}

// Current returns the strongest reason that the leader has to refuse changes.
func (l *Leader) Current() rpc.SafeMode {
	switch {
	case l.Restore.Behind():
		return rpc.SafeMode_SAFE_MODE_RESTORED
	case manual.Exists(l.State):
		return rpc.SafeMode_SAFE_MODE_MANUAL
	case !l.HasStarted():
		return rpc.SafeMode_SAFE_MODE_STARTING
	case l.Restore.Record.Unaccepted():
		return rpc.SafeMode_SAFE_MODE_RESTORED
	case l.DiskLow():
		return rpc.SafeMode_SAFE_MODE_DISK_FULL
	}
	return rpc.SafeMode_SAFE_MODE_OFF
}

// AllowsRepair says whether replicas may be copied and deleted. They may with a full
// disk too, because the namenode may share that disk with a datanode.
func (l *Leader) AllowsRepair() bool {
	mode := l.Current()
	return mode == rpc.SafeMode_SAFE_MODE_OFF || mode == rpc.SafeMode_SAFE_MODE_DISK_FULL
}

// Explain tells an admin why the cluster is in a mode, and what ends it.
func (l *Leader) Explain(mode rpc.SafeMode) string {
	switch mode {
	case rpc.SafeMode_SAFE_MODE_STARTING:
		if l.Restore.Record.Unaccepted() {
			return l.Restore.Explain()
		}
		_, progress := l.Blocks.Reported()
		return progress
	case rpc.SafeMode_SAFE_MODE_MANUAL:
		return "an admin has entered safe mode; `dfs admin safemode leave` ends it"
	case rpc.SafeMode_SAFE_MODE_DISK_FULL:
		return fmt.Sprintf("the disk of namenode %s is nearly full; free some space on it", l.name)
	case rpc.SafeMode_SAFE_MODE_RESTORED:
		return l.Restore.Explain()
	}
	return ""
}

// Refusal says why a change may not be logged in a mode. It returns nil if the change may be.
func (l *Leader) Refusal(mode rpc.SafeMode, request *rpc.Request) *rpc.Error {
	switch {
	case mode == rpc.SafeMode_SAFE_MODE_OFF,
		request.Is(rpc.InAnySafeMode),
		request.Is(rpc.FinishesAWrite) && mode != rpc.SafeMode_SAFE_MODE_RESTORED,
		request.Is(rpc.FreesSpace) && mode == rpc.SafeMode_SAFE_MODE_DISK_FULL:
		return nil
	}
	code := rpc.Code_READ_ONLY
	if mode == rpc.SafeMode_SAFE_MODE_DISK_FULL {
		code = rpc.Code_NO_SPACE
	}
	return rpc.Errorf(code, "the cluster is in safe mode: %s", l.Explain(mode))
}

// Do carries out an admin's action. The caller holds RegistryMu.
func (l *Leader) Do(action rpc.SafeModeChange_Action) error {
	switch action {
	case rpc.SafeModeChange_ENTER:
		return manual.Put(l.Log, nil)
	case rpc.SafeModeChange_LEAVE:
		return l.leave()
	case rpc.SafeModeChange_ACCEPT_RESTORE:
		if err := l.Acceptor.AcceptWithLoss(); err != nil {
			return err
		}
		l.MarkStarted() // the blocks that the lost changes freed will never be reported
		return nil
	case rpc.SafeModeChange_DISCARD_UNKNOWN:
		if mode := l.Current(); mode != rpc.SafeMode_SAFE_MODE_OFF {
			return rpc.Errorf(rpc.Code_READ_ONLY, "nothing is deleted in safe mode: %s", l.Explain(mode))
		}
		l.Blocks.DiscardUnknown()
		return nil
	}
	return rpc.Errorf(rpc.Code_UNSUPPORTED, "this namenode does not know that action")
}

func (l *Leader) leave() error {
	mode, unaccepted := l.Current(), l.Restore.Record.Unaccepted()
	switch {
	case mode == rpc.SafeMode_SAFE_MODE_OFF:
		return nil
	case mode == rpc.SafeMode_SAFE_MODE_MANUAL:
		return manual.Remove(l.Log)
	case mode != rpc.SafeMode_SAFE_MODE_STARTING, unaccepted && !l.Restore.HeardAny():
		return rpc.Errorf(rpc.Code_READ_ONLY, "this safe mode cannot be left by hand: %s", l.Explain(mode))
	}
	if unaccepted {
		if err := l.Acceptor.Accept(); err != nil {
			return err
		}
	}
	l.MarkStarted()
	return nil
}
