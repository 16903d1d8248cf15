package editlog

import (
	"context"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

const maxMembers = 32

// AddMember logs a member, given its name, its endpoint and whether it is a
// checkpoint node. It need not be running yet: the leader makes it a voter once
// it has caught up. Naming a member again only changes its endpoint. To replace
// one whose old machine might come back, remove it first.
func (l *Log[T]) AddMember(ctx context.Context, member *rpc.Member) error {
	added := &rpc.Member{Id: newID(), Name: member.GetName(), Endpoint: lasting(member.GetEndpoint()), CheckpointNode: member.GetCheckpointNode()}
	if err := checkName(added.Name); err != nil {
		return err
	}
	if added.Endpoint.GetAddress()+added.Endpoint.GetSocket() == "" {
		return rpc.Errorf(rpc.Code_INVALID, "namenode %q needs an address", added.Name)
	}
	return l.requestChange(ctx, func() (membership, error) {
		switch existing := l.members.byName(added.Name); {
		case existing == nil && len(l.members) >= maxMembers:
			return nil, rpc.Errorf(rpc.Code_INVALID, "a cluster has at most %d namenodes: remove one first", maxMembers)
		case existing == nil:
			return append(slices.Clone(l.members), added), nil
		case existing.CheckpointNode != added.CheckpointNode:
			return nil, rpc.Errorf(rpc.Code_EXISTS, "namenode %q is a member of the other kind: remove it first", added.Name)
		case proto.Equal(existing.Endpoint, added.Endpoint):
			return nil, nil
		default:
			return l.members.amended(existing, func(m *rpc.Member) { m.Endpoint = added.Endpoint }), nil
		}
	})
}

// RemoveMember takes a member out, also the leader, unless too few live voters would remain.
func (l *Log[T]) RemoveMember(ctx context.Context, name string) error {
	return l.requestChange(ctx, func() (membership, error) {
		removed := l.members.byName(name)
		if removed == nil {
			return nil, rpc.Errorf(rpc.Code_NOT_FOUND, "no namenode is named %q", name)
		}
		rest := slices.DeleteFunc(slices.Clone(l.members), func(m *rpc.Member) bool { return m == removed })
		sound := 0
		for _, member := range rest {
			if member.Voter && (member.Id == l.state.Member || l.peers[member.Id].sound()) {
				sound++
			}
		}
		if removed.Voter && sound <= rest.voters()/2 {
			return nil, rpc.Errorf(rpc.Code_BUSY, "without %q, %d of %d voters would be live, which is no majority: "+
				"add a namenode or remove a dead one first", name, sound, rest.voters())
		}
		return rest, nil
	})
}

// changes are the changes of members that wait for their turn. Each is worked out
// only when the one before it has been applied.
type changes struct {
	waiting  []change
	proposed bool // the first is in the log
	// reached is what had been applied at the last tick. A learner that has it has caught up.
	reached uint64
}

type change struct {
	// plan returns the new members, or nil if there is nothing to do.
	plan    func() (membership, error)
	outcome chan<- error // nil if nobody waits
}

func (c *changes) finish(err error) {
	if outcome := c.waiting[0].outcome; outcome != nil {
		outcome <- err
	}
	c.waiting, c.proposed = c.waiting[1:], false
}

func (c *changes) fail() {
	for len(c.waiting) > 0 {
		c.finish(errNotLeader)
	}
}

func (l *Log[T]) requestChange(ctx context.Context, plan func() (membership, error)) error {
	return l.call(ctx, func(outcome chan<- error) {
		if l.leading == 0 {
			outcome <- errNotLeader
			return
		}
		l.changes.waiting = append(l.changes.waiting, change{plan, outcome})
	})
}

// tendChanges proposes the next change, if its turn has come.
func (l *Log[T]) tendChanges() {
	c := &l.changes
	for len(c.waiting) > 0 && !c.proposed {
		members, err := c.waiting[0].plan()
		if members != nil {
			err = l.proposeMembers(members)
		}
		if c.proposed = members != nil && err == nil; !c.proposed {
			c.finish(err)
		}
	}
}

func (l *Log[T]) proposeMembers(members membership) error {
	change, err := members.confChange()
	if err != nil {
		return err
	}
	return l.node.ProposeConfChange(change)
}

// tendMembers has the leader make the changes that nobody needs to ask for.
func (l *Log[T]) tendMembers() {
	if l.leading != 0 && len(l.changes.waiting) == 0 {
		if members := l.dueChange(); members != nil {
			l.changes.waiting = append(l.changes.waiting, change{plan: func() (membership, error) { return members, nil }})
		}
	}
	l.changes.reached = l.applied.index
}

// dueChange promotes a learner that has caught up, or logs where a member has moved to.
func (l *Log[T]) dueChange() membership {
	matches := l.matches()
	for _, member := range l.members {
		var endpoint *rpc.Endpoint
		switch peer := l.peers[member.Id]; {
		case member.Id == l.state.Member:
			endpoint = l.config.Endpoint
		case !peer.sound():
			continue
		case !member.Voter && !member.CheckpointNode && matches[member.Id] >= l.changes.reached:
			l.config.Logger.Info("a namenode has caught up, and becomes a voter", "name", member.Name)
			return l.members.amended(member, func(m *rpc.Member) { m.Voter = true })
		default:
			endpoint = peer.caller.From.Endpoint
		}
		if endpoint != nil && !proto.Equal(endpoint, member.Endpoint) {
			return l.members.amended(member, func(m *rpc.Member) { m.Endpoint = endpoint })
		}
	}
	return nil
}

// matches returns how much of the log a leader knows each member to have.
func (l *Log[T]) matches() map[uint64]uint64 {
	matches := map[uint64]uint64{}
	l.node.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) { matches[id] = progress.Match })
	return matches
}
