package editlog

import (
	"log/slog"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

// memberChanges is a leader's queue of changes to the members. The loop lock guards it.
//
// Invariant: at most one change is in the log and unapplied. The next
// is planned only after that, so it starts from the newest members.
type memberChanges struct {
	applied *applied
	propose func(membership) error

	waiting  []memberChange
	proposed bool // the first of waiting is in the log
	// caughtUpAt is the index that had been applied at the last tick. A learner that has it has caught up.
	caughtUpAt uint64
}

// changePlan returns the new members, or nil if there is nothing to change.
type changePlan func(current membership) (membership, error)

type memberChange struct {
	plan    changePlan
	outcome chan<- error // nil if nobody waits
}

func (c *memberChanges) add(plan changePlan, outcome chan<- error) {
	c.waiting = append(c.waiting, memberChange{plan, outcome})
}

// proposeNext proposes the next change, unless one is still unapplied.
func (c *memberChanges) proposeNext() {
	for len(c.waiting) > 0 && !c.proposed {
		members, err := c.waiting[0].plan(c.applied.members)
		if members != nil {
			err = c.propose(members)
		}
		c.proposed = members != nil && err == nil
		if !c.proposed {
			c.finishFirst(err)
		}
	}
}

// finishProposed is told that a change of this term was applied. It says whether one was in the queue.
func (c *memberChanges) finishProposed() bool {
	if !c.proposed {
		return false
	}
	c.finishFirst(nil)
	return true
}

func (c *memberChanges) failAll() {
	for len(c.waiting) > 0 {
		c.finishFirst(errNotLeader)
	}
}

func (c *memberChanges) finishFirst(err error) {
	if outcome := c.waiting[0].outcome; outcome != nil {
		outcome <- err
	}
	c.waiting, c.proposed = c.waiting[1:], false
}

// tick queues the change that automatic returns, if there is one and the queue is empty.
func (c *memberChanges) tick(automatic func(caughtUpAt uint64) membership) {
	if len(c.waiting) == 0 {
		if members := automatic(c.caughtUpAt); members != nil {
			c.add(func(membership) (membership, error) { return members, nil }, nil)
		}
	}
	c.caughtUpAt = c.applied.index
}

// memberReports is what the members have said of themselves. This member is among them.
type memberReports interface {
	healthy(id uint64) bool
	reportedEndpoint(id uint64) *rpc.Endpoint
}

// automaticChange returns the members after a change that a leader makes unasked, or nil. It promotes a
// learner that has caught up, or logs a member's new endpoint. Matches has each member's last index.
func automaticChange(members membership, reports memberReports, matches map[uint64]uint64, caughtUpAt uint64, logger *slog.Logger) membership {
	for _, member := range members {
		if !reports.healthy(member.Id) {
			continue
		}
		if !member.Voter && !member.CheckpointNode && matches[member.Id] >= caughtUpAt {
			logger.Info("a namenode has caught up, and becomes a voter", "name", member.Name)
			return members.amended(member, func(m *rpc.Member) { m.Voter = true })
		}
		if endpoint := reports.reportedEndpoint(member.Id); endpoint != nil && !proto.Equal(endpoint, member.Endpoint) {
			return members.amended(member, func(m *rpc.Member) { m.Endpoint = endpoint })
		}
	}
	return nil
}
