package datanodes

import (
	"slices"
	"time"

	"dfs/nn/clocks"
	"dfs/nn/replicated"
	"dfs/rpc"
)

// Nodes is what Records needs of the repair engine.
type Nodes interface {
	Nodes() []*rpc.DatanodeStatus
	SetNodes(records []*rpc.DatanodeRecord, now time.Time)
}

// Records changes what the registry says of the datanodes, and passes it on to the repair engine.
type Records struct {
	State  *replicated.State
	Keeper Nodes
	Agreed *clocks.Agreed
	Steady *clocks.Steady
}

// Load gives the records to the repair engine, with the end of each maintenance converted to this
// machine's clock. Call it whenever the table has changed, or the steady clock has been set.
func (r Records) Load() {
	records, now := replicated.Datanodes.All(r.State), time.Now()
	var lastEnd int64
	for _, record := range records {
		if record.SteadyUntil != 0 {
			record.Until = now.UnixNano() + (record.SteadyUntil - r.Steady.Now())
		} else if record.Until != 0 {
			record.Until -= int64(r.Agreed.Correction())
		}
		lastEnd = max(lastEnd, record.SteadyUntil)
	}
	r.Steady.KeepLoggingUntil(lastEnd)
	r.Keeper.SetNodes(records, now)
}

// SetDuty logs that a datanode is in service, in maintenance, to be decommissioned, or forgotten.
// The caller holds RegistryMu.
func (r Records) SetDuty(log replicated.Committer, change *rpc.DutyChange) error {
	record := replicated.Datanodes.Get(r.State, change.Node)
	switch {
	case record == nil:
		return rpc.Errorf(rpc.Code_NOT_FOUND, "there is no datanode %q: dfs status lists them", change.Node)
	case change.Forget:
		return r.forget(log, change.Node)
	case change.Duty == rpc.Duty_DUTY_MAINTENANCE && change.Duration <= 0:
		return rpc.Errorf(rpc.Code_INVALID, "maintenance needs a duration")
	}
	record.Duty, record.Until, record.SteadyUntil = change.Duty, 0, 0
	if change.Duty == rpc.Duty_DUTY_MAINTENANCE {
		record.Until = r.Agreed.Now().Add(time.Duration(change.Duration)).UnixNano()
		if r.Steady.Logged() {
			record.SteadyUntil = r.Steady.Now() + change.Duration
		}
	}
	return replicated.Datanodes.Put(log, change.Node, record)
}

func (r Records) forget(log replicated.Committer, name string) error {
	for _, node := range r.Keeper.Nodes() {
		if node.Node.GetName() == name && !slices.Contains([]string{"stale", "dead", "decommissioned"}, node.State) {
			return rpc.Errorf(rpc.Code_BUSY, "datanode %s is %s: decommission it first", name, node.State)
		}
	}
	return replicated.Datanodes.Remove(log, name)
}
