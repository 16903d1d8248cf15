package editlog

// A change of members is an entry of type EntryConfChange. Its data is a
// raftpb.ConfChange whose context is the whole new rpc.Membership.

import (
	"slices"
	"time"
	"unicode/utf8"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

// membership is never changed in place, and neither are its members.
type membership []*rpc.Member

func (m membership) find(matches func(*rpc.Member) bool) *rpc.Member {
	if i := slices.IndexFunc(m, matches); i >= 0 {
		return m[i]
	}
	return nil
}

func (m membership) byID(id uint64) *rpc.Member {
	return m.find(func(member *rpc.Member) bool { return member.Id == id })
}

func (m membership) byName(name string) *rpc.Member {
	return m.find(func(member *rpc.Member) bool { return member.Name == name })
}

func (m membership) voters() (count int) {
	for _, member := range m {
		if member.Voter {
			count++
		}
	}
	return count
}

// amended returns the membership with a change to one of its members.
func (m membership) amended(member *rpc.Member, change func(*rpc.Member)) membership {
	amended, i := slices.Clone(m), slices.Index(m, member)
	amended[i] = proto.CloneOf(member)
	change(amended[i])
	return amended
}

func (m membership) confState() *raftpb.ConfState {
	state := raftpb.EnsureConfState(nil)
	for _, member := range m {
		if member.Voter {
			state.Voters = append(state.Voters, member.Id)
		} else {
			state.Learners = append(state.Learners, member.Id)
		}
	}
	return state
}

func (m membership) confChange() (*raftpb.ConfChange, error) {
	context, err := proto.Marshal(&rpc.Membership{Members: m})
	return &raftpb.ConfChange{Type: new(raftpb.ConfChangeUpdateNode), Context: context}, err
}

func encodeMembership(m membership) ([]byte, error) {
	change, err := m.confChange()
	if err != nil {
		return nil, err
	}
	return proto.Marshal(change)
}

func (l *Log[T]) applyMembership(entry *raftpb.Entry) error {
	var change raftpb.ConfChange
	var decoded rpc.Membership
	if proto.Unmarshal(entry.Data, &change) != nil || proto.Unmarshal(change.Context, &decoded) != nil ||
		membership(decoded.Members).voters() == 0 {
		return rpc.Errorf(rpc.Code_IO, "entry %d of the edit log is a malformed change of members", entry.GetIndex())
	}
	old := l.members
	l.members = decoded.Members
	if l.node != nil {
		l.reconfigure(old)
		l.lastWrite = time.Time{} // the next tick writes down that this is committed
	}
	l.publish()
	if l.changes.proposed && entry.GetTerm() == l.leading {
		l.changes.finish(nil)
		l.wake.Raise()
	}
	return nil
}

// reconfigure tells Raft, and the peers, how the members differ from the old ones.
// Raft must never be left without a voter, so additions come first.
func (l *Log[T]) reconfigure(old membership) {
	for _, member := range l.members {
		before := old.byID(member.Id)
		if before == nil || before.Voter != member.Voter {
			l.changeRaft(additionOf(member), member.Id)
		}
		if before != nil && !proto.Equal(before.Endpoint, member.Endpoint) && member.Id != l.leader {
			l.dropPeer(member.Id)
		}
	}
	for _, member := range old {
		if l.members.byID(member.Id) != nil {
			continue
		}
		if member.Id == l.state.Member {
			l.config.Logger.Warn("this namenode has been removed from the cluster, and can be stopped")
			l.nominateSuccessor()
		}
		l.changeRaft(raftpb.ConfChangeRemoveNode, member.Id)
	}
}

// nominateSuccessor spares the others an election timeout when their leader removes itself.
func (l *Log[T]) nominateSuccessor() {
	if l.leading == 0 {
		return
	}
	if successor := l.successor(0); successor != 0 {
		l.dispatch([]*raftpb.Message{{Type: new(raftpb.MsgTimeoutNow), From: new(l.state.Member), To: &successor, Term: new(l.leading)}})
	}
}

func (l *Log[T]) changeRaft(kind raftpb.ConfChangeType, id uint64) {
	l.node.ApplyConfChange(&raftpb.ConfChange{Type: &kind, NodeId: &id})
}

func additionOf(member *rpc.Member) raftpb.ConfChangeType {
	if member.Voter {
		return raftpb.ConfChangeAddNode
	}
	return raftpb.ConfChangeAddLearnerNode
}

// lasting returns an endpoint that outlives a reboot, which changes rpc.Machine.
// A node without an address can only be reached from its own machine anyway.
func lasting(endpoint *rpc.Endpoint) *rpc.Endpoint {
	if endpoint = proto.CloneOf(endpoint); endpoint != nil && endpoint.Address == "" {
		endpoint.Machine = ""
	}
	return endpoint
}

func checkName(name string) error {
	if name == "" || len(name) > rpc.MaxNameLength || !utf8.ValidString(name) {
		return rpc.Errorf(rpc.Code_INVALID, "a namenode's name is 1 to %d bytes of UTF-8, and %q is not", rpc.MaxNameLength, name)
	}
	return nil
}
