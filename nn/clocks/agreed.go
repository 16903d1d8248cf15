// Package clocks keeps a namenode working when some machine's wall clock is wrong. A namenode
// uses three clocks:
//
//   - The monotonic clock times silence, as of sessions and datanodes.
//   - Steady expires what is kept for a time, such as the trash. It never jumps ahead.
//   - Agreed dates files, tokens and certificates. It shows the time that most nodes agree on.
package clocks

import (
	"log/slog"
	"time"

	"dfs/internal/clock"
	"dfs/internal/settings"
	"dfs/internal/wake"
	"dfs/nn/replicated"
	"dfs/rpc"
)

// minSilence is the least time for which a silent node's clock still counts in a vote.
const minSilence = 10 * time.Second

// Agreed follows the other nodes' clocks, and tells the time that most of them show.
type Agreed struct {
	agreement clock.Agreement
	state     *replicated.State
	jumped    *wake.Broadcast
	logger    *slog.Logger
}

// NewAgreed returns a clock that raises jumped whenever its time jumps.
func NewAgreed(state *replicated.State, jumped *wake.Broadcast, logger *slog.Logger) *Agreed {
	return &Agreed{state: state, jumped: jumped, logger: logger}
}

// Now returns the agreed time.
func (a *Agreed) Now() time.Time { return a.agreement.Now() }

// Correction returns what Now adds to this machine's clock.
func (a *Agreed) Correction() time.Duration { return a.agreement.Correction() }

// Hear notes what another node's clock shows.
func (a *Agreed) Hear(role rpc.Role, name string, shown int64) {
	if a.agreement.Hear(clock.Node{Role: role, Name: name}, shown) {
		a.Vote()
	}
}

// Vote works out the agreed time again.
func (a *Agreed) Vote() {
	if a.agreement.Vote(max(minSilence, 3*settings.HeartbeatInterval.Get(a.state.Settings()))) {
		a.logger.Warn("a clock has jumped, or this namenode's differs from most", "ahead_of_most", -a.Correction().Round(time.Second))
		a.jumped.Raise() // the datanodes need the time to check block tokens
	}
}

// AddOffsets says in the leader's status how far each node's clock is from the agreed one.
func (a *Agreed) AddOffsets(status *rpc.ClusterStatus) {
	offset := func(role rpc.Role, name string) *int64 {
		if role == rpc.RoleNamenode && name == status.Leader {
			return new(int64(-a.Correction()))
		}
		if ahead, known := a.agreement.Offset(clock.Node{Role: role, Name: name}); known {
			return new(int64(ahead))
		}
		return nil
	}
	for _, node := range status.Namenodes {
		node.ClockOffset = offset(rpc.RoleNamenode, node.Name)
	}
	for _, node := range status.Datanodes {
		node.ClockOffset = offset(rpc.RoleDatanode, node.Node.GetName())
		if node.LastHeard != 0 {
			node.LastHeard += int64(a.Correction())
		}
	}
}
