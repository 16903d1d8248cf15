package editlog

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"dfs/nn/editlog/store"
	"dfs/nn/editlog/transport"
)

// raftNode is etcd's Raft, with the operations that it does not offer directly. It does no I/O.
type raftNode struct {
	*raft.RawNode // nil until start
	storage       raftStorage
}

func (n *raftNode) started() bool { return n.RawNode != nil }

func (n *raftNode) start(logger *slog.Logger) (err error) {
	n.RawNode, err = raft.NewRawNode(&raft.Config{
		ID:                        n.storage.state.Member,
		ElectionTick:              electionTicks,
		HeartbeatTick:             heartbeatTicks,
		Storage:                   &n.storage,
		Applied:                   n.storage.applied.index,
		MaxSizePerMsg:             1 << 20,
		MaxInflightMsgs:           transport.QueueLength / 4,
		MaxInflightBytes:          8 << 20,
		CheckQuorum:               true,
		PreVote:                   true,
		DisableProposalForwarding: true,
		StepDownOnRemoval:         true,
		Logger:                    raftLogger{logger},
	})
	return err
}

// acceptsProposals says whether Raft would put a proposal in the log, in the given term.
func (n *raftNode) acceptsProposals(term uint64) bool {
	status := n.BasicStatus()
	return status.RaftState == raft.StateLeader && status.GetTerm() == term && status.LeadTransferee == raft.None
}

// stepDown ends Raft's leadership of a term. The only way to do that is a message from a later term.
func (n *raftNode) stepDown(term uint64) {
	self := n.storage.state.Member
	_ = n.Step(&raftpb.Message{Type: new(raftpb.MsgHeartbeatResp), From: &self, To: &self, Term: new(term + 1)})
}

// matches returns, by id, the last index that a leader knows each member to have.
func (n *raftNode) matches() map[uint64]uint64 {
	matches := map[uint64]uint64{}
	n.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) { matches[id] = progress.Match })
	return matches
}

// mostAdvancedVoter returns the eligible voter that has the most of this leader's log, or 0.
func (n *raftNode) mostAdvancedVoter(eligible func(id uint64) bool) (best uint64) {
	var most uint64
	n.WithProgress(func(id uint64, kind raft.ProgressType, progress tracker.Progress) {
		if kind == raft.ProgressTypePeer && eligible(id) && progress.Match > most {
			best, most = id, progress.Match
		}
	})
	return best
}

func (n *raftNode) proposeMembers(members membership) error {
	change, err := members.confChange()
	if err != nil {
		return err
	}
	return n.ProposeConfChange(change)
}

// addMembers tells Raft of the members that are new, or that have become voters.
func (n *raftNode) addMembers(old, members membership) {
	for _, member := range members {
		if before := old.byID(member.Id); before == nil || before.Voter != member.Voter {
			n.add(member.Id, member.Voter)
		}
	}
}

// removeMembers tells Raft of the members that are gone.
func (n *raftNode) removeMembers(old, members membership) {
	for _, member := range old {
		if members.byID(member.Id) == nil {
			n.remove(member.Id)
		}
	}
}

func (n *raftNode) add(id uint64, voter bool) {
	kind := raftpb.ConfChangeAddLearnerNode
	if voter {
		kind = raftpb.ConfChangeAddNode
	}
	n.ApplyConfChange(&raftpb.ConfChange{Type: &kind, NodeId: &id})
}

func (n *raftNode) remove(id uint64) {
	n.ApplyConfChange(&raftpb.ConfChange{Type: new(raftpb.ConfChangeRemoveNode), NodeId: &id})
}

// resetProgress makes a leader find out again how much of the log a member has. Raft assumes
// that this never shrinks, and forgets it only when the member is removed. While the member is
// out, a placeholder voter that never answers keeps the majority from getting smaller.
func (n *raftNode) resetProgress(id uint64) {
	member := n.storage.applied.members.byID(id)
	if member == nil || n.BasicStatus().RaftState != raft.StateLeader {
		return
	}
	const placeholder = transport.MaxID + 1
	n.add(placeholder, true)
	n.remove(id)
	n.add(id, member.Voter)
	n.remove(placeholder)
}

// raftStorage is what Raft reads: the cached entries, the state to start from, and images.
type raftStorage struct {
	*raft.MemoryStorage
	state   *store.State
	applied *applied
	capture func() capturedImage
	// images are for the MsgSnaps that Raft has made and that have not been sent yet.
	images []capturedImage
}

func (s *raftStorage) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	state := *s.state
	return &raftpb.HardState{Term: &state.Term, Vote: &state.Vote, Commit: &state.Commit}, s.applied.members.confState(), nil
}

// Snapshot offers the machine as it is now. Unlike an image on disk, that is never
// older than the cached entries, and always lists the member that it is for.
func (s *raftStorage) Snapshot() (*raftpb.Snapshot, error) {
	image := s.capture()
	s.images = append(s.images, image)
	return snapshotOf(image.Header), nil
}

// imageFor returns the image that a MsgSnap describes.
func (s *raftStorage) imageFor(m *raftpb.Message) capturedImage {
	index := m.Snapshot.GetMetadata().GetIndex()
	return s.images[slices.IndexFunc(s.images, func(image capturedImage) bool { return image.Index == index })]
}

func (s *raftStorage) forgetImages() { s.images = nil }

func snapshotOf(image store.Header) *raftpb.Snapshot {
	return &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{
		Index: &image.Index, Term: &image.Term, ConfState: membership(image.Members).confState(),
	}}
}

// raftLogger passes Raft's log to slog. What Raft calls information is logged at the debug level.
type raftLogger struct{ logger *slog.Logger }

func (r raftLogger) logf(level slog.Level, format string, args []any) {
	if ctx := context.Background(); r.logger.Enabled(ctx, level) {
		r.logger.Log(ctx, level, "raft: "+fmt.Sprintf(format, args...))
	}
}

func (r raftLogger) Debug(args ...any)                   { r.Debugf("%v", args) }
func (r raftLogger) Info(args ...any)                    { r.Infof("%v", args) }
func (r raftLogger) Warning(args ...any)                 { r.Warningf("%v", args) }
func (r raftLogger) Error(args ...any)                   { r.Errorf("%v", args) }
func (r raftLogger) Fatal(args ...any)                   { r.Panicf("%v", args) }
func (r raftLogger) Panic(args ...any)                   { r.Panicf("%v", args) }
func (r raftLogger) Debugf(format string, args ...any)   { r.logf(slog.LevelDebug-1, format, args) }
func (r raftLogger) Infof(format string, args ...any)    { r.logf(slog.LevelDebug, format, args) }
func (r raftLogger) Warningf(format string, args ...any) { r.logf(slog.LevelWarn, format, args) }
func (r raftLogger) Errorf(format string, args ...any)   { r.logf(slog.LevelError, format, args) }
func (r raftLogger) Fatalf(format string, args ...any)   { r.Panicf(format, args...) }
func (r raftLogger) Panicf(format string, args ...any)   { panic(fmt.Sprintf("raft: "+format, args...)) }
