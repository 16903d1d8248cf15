package editlog

// A change of members is an entry of type EntryConfChange. Its data is a
// raftpb.ConfChange whose context is the whole new rpc.Membership.

import (
	"slices"
	"unicode/utf8"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

const maxMembers = 32

// membership is a list of the members. It is never changed in place, and neither are they.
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

// with returns the membership with a new member. If a member has that name already,
// only its endpoint changes. If that is the same too, with returns nil.
func (m membership) with(added *rpc.Member) (membership, error) {
	switch existing := m.byName(added.Name); {
	case existing == nil && len(m) >= maxMembers:
		return nil, rpc.Errorf(rpc.Code_INVALID, "a cluster has at most %d namenodes: remove one first", maxMembers)
	case existing == nil:
		return append(slices.Clone(m), added), nil
	case existing.CheckpointNode != added.CheckpointNode:
		return nil, rpc.Errorf(rpc.Code_EXISTS, "namenode %q is a member of the other kind: remove it first", added.Name)
	case proto.Equal(existing.Endpoint, added.Endpoint):
		return nil, nil
	default:
		return m.amended(existing, func(member *rpc.Member) { member.Endpoint = added.Endpoint }), nil
	}
}

// without returns the membership without a member. It refuses to remove
// a voter unless a majority of the remaining voters is healthy.
func (m membership) without(name string, healthy func(id uint64) bool) (membership, error) {
	removed := m.byName(name)
	if removed == nil {
		return nil, rpc.Errorf(rpc.Code_NOT_FOUND, "no namenode is named %q", name)
	}
	rest := slices.DeleteFunc(slices.Clone(m), func(member *rpc.Member) bool { return member == removed })
	live := 0
	for _, member := range rest {
		if member.Voter && healthy(member.Id) {
			live++
		}
	}
	if removed.Voter && live <= rest.voters()/2 {
		return nil, rpc.Errorf(rpc.Code_BUSY, "without %q, %d of %d voters would be live, which is no majority: "+
			"add a namenode or remove a dead one first", name, live, rest.voters())
	}
	return rest, nil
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

func decodeMembership(entry *raftpb.Entry) (membership, error) {
	var change raftpb.ConfChange
	var decoded rpc.Membership
	if proto.Unmarshal(entry.Data, &change) != nil || proto.Unmarshal(change.Context, &decoded) != nil ||
		membership(decoded.Members).voters() == 0 {
		return nil, rpc.Errorf(rpc.Code_IO, "entry %d of the edit log is a malformed change of members", entry.GetIndex())
	}
	return decoded.Members, nil
}

// newMember checks a member that is to be added, and returns it as a learner with a new id.
func newMember(asked *rpc.Member) (*rpc.Member, error) {
	member := &rpc.Member{Id: newID(), Name: asked.GetName(), Endpoint: stableEndpoint(asked.GetEndpoint()), CheckpointNode: asked.GetCheckpointNode()}
	if err := checkName(member.Name); err != nil {
		return nil, err
	}
	if member.Endpoint.GetAddress()+member.Endpoint.GetSocket() == "" {
		return nil, rpc.Errorf(rpc.Code_INVALID, "namenode %q needs an address", member.Name)
	}
	return member, nil
}

// stableEndpoint returns an endpoint that stays valid after a reboot, which changes rpc.Machine.
// A node without an address can only be reached from its own machine anyway.
func stableEndpoint(endpoint *rpc.Endpoint) *rpc.Endpoint {
	endpoint = proto.CloneOf(endpoint)
	if endpoint != nil && endpoint.Address == "" {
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
