package restore

import (
	"time"

	"dfs/rpc"
)

// lateDatanodeWait is how long a restore waits for a minority of the datanodes.
const lateDatanodeWait = 10 * time.Second

// Trust is what accepting a restore needs of the cluster's credentials. RegistryMu is held for both calls.
type Trust interface {
	// DropInvitations removes every unused invitation.
	DropInvitations() error
	// Establish makes the changes to certificates that a provisional leader had to put off.
	Establish() error
}

// Acceptor makes a provisional log the cluster's own.
type Acceptor struct {
	Check *Check
	Trust Trust
	// BeginLineage logs an edit after which the datanodes forget the positions that they have seen.
	BeginLineage func(*rpc.Edit) error
}

// AcceptIfNewest accepts a restore that has lost nothing. Every datanode must have said that it
// saw no later change. A majority is enough, after a wait, if the blocks have been reported.
func (a Acceptor) AcceptIfNewest(blocksReported func() bool) error {
	c := a.Check
	if !c.Record.Unaccepted() {
		return nil
	}
	c.term.RegistryMu.Lock()
	defer c.term.RegistryMu.Unlock()
	heard, last := c.progress()
	if !c.Record.Unaccepted() || c.Behind() || len(heard) == 0 {
		return nil
	}
	unheard := len(c.unheardDatanodes(heard))
	if unheard > 0 && (!blocksReported() || unheard >= len(heard) || time.Since(last) < lateDatanodeWait) {
		return nil
	}
	c.Logger.Info("the datanodes have seen no later changes, so the restore is accepted")
	return a.Accept()
}

// AcceptWithLoss gives up the changes that only the datanodes remember. The caller holds RegistryMu.
func (a Acceptor) AcceptWithLoss() error {
	c := a.Check
	if !c.Provisional() {
		return rpc.Errorf(rpc.Code_INVALID, "there is no restore to accept: no datanode has seen a later log than this one")
	}
	lineage := max(c.ahead.Load().GetLineage(), c.term.Position().Lineage) + 1
	if err := a.BeginLineage(&rpc.Edit{Op: &rpc.Edit_AcceptRestore{AcceptRestore: &rpc.AcceptRestore{Lineage: lineage}}}); err != nil {
		return err
	}
	return a.Accept()
}

// Accept logs that the restore is accepted. It begins no lineage, so a late datanode that has
// seen later changes still stops the cluster. The caller holds RegistryMu.
func (a Acceptor) Accept() error {
	c := a.Check
	defer c.Changed.Raise()
	// Nobody remembers which invitations were used in the changes that are lost.
	if err := a.Trust.DropInvitations(); err != nil {
		return err
	}
	restore := Table.Get(c.State, LatestKey)
	if !c.Record.Unaccepted() { // the folder was put back by hand
		restore = newRestore()
		restore.Informed = true
	}
	restore.Accepted = true
	if err := Table.Put(c.term, LatestKey, restore); err != nil {
		return err
	}
	c.ahead.Store(nil)
	return a.Trust.Establish()
}
