package nn

import (
	"io"
	"slices"

	"google.golang.org/protobuf/proto"

	"dfs/nn/editlog"
	"dfs/rpc"
)

// proposal is an edit on its way through the log.
type proposal struct {
	edit *rpc.Edit
	// done gets the reply, or nil if the term ended first. It must not wait.
	done func(*rpc.Edit, *rpc.Reply)
}

// machine is the server as the edit log sees it.
type machine struct{ *server }

func (m machine) Apply(entry editlog.Entry[proposal]) error {
	proposals, err := proposalsOf(entry)
	if err != nil {
		return err
	}
	replies := make([]*rpc.Reply, len(proposals))
	m.state.mu.Lock()
	for i, proposal := range proposals {
		event := m.audit.Expect(m.state.state, entry.Index, proposal.edit)
		replies[i] = m.state.apply(entry.Index, proposal.edit)
		m.steady.follow(m.state.state, proposal.edit, entry.Local != nil)
		m.audit.Conclude(event, proposal.edit, replies[i])
	}
	changes, expired := m.state.state.TakeChanges(), m.state.state.TakeExpired()
	if slices.ContainsFunc(proposals, asksForHash) {
		m.hasher.start(entry.Index, m.state.copy())
	}
	m.state.mu.Unlock()

	m.audit.CatchUp()
	if entry.Local != nil {
		m.logExpired(expired)
	}
	if len(changes) > 0 {
		m.keeper.Changed(changes)
	}
	for i, proposal := range proposals {
		switch proposal.edit.GetPutRecord().GetTable() {
		case string(datanodes):
			m.loadDatanodes()
		case string(revoked), string(revokedTokens), string(restores):
			m.loadRevoked()
		}
		if proposal.edit.GetAcceptRestore() != nil || proposal.edit.GetRollBack() != nil {
			m.keeper.Reset() // they change every block, without naming them
		}
		if proposal.edit.GetConfigure() != nil || proposal.edit.GetRaiseLevel() != nil {
			m.news.raise()
		}
		if proposal.done != nil {
			proposal.done(proposal.edit, replies[i])
		}
	}
	return nil
}

func asksForHash(p proposal) bool {
	record := p.edit.GetPutRecord()
	return record.GetKey() == hashRequestKey && record.Table == clusterTable
}

// proposalsOf returns an entry's edits. It fails on one that this program cannot
// apply: to skip it would be to differ from the other namenodes.
func proposalsOf(entry editlog.Entry[proposal]) ([]proposal, error) {
	if entry.Local != nil {
		return entry.Local, nil
	}
	proposals := make([]proposal, len(entry.Edits))
	for i, encoded := range entry.Edits {
		edit := new(rpc.Edit)
		err := proto.Unmarshal(encoded, edit)
		if level := rpc.Level(edit.GetRaiseLevel().GetLevel()); level > rpc.LatestLevel {
			return nil, rpc.Errorf(rpc.Code_UNSUPPORTED, "the cluster has feature level %d, and this version of dfs supports up to %d: upgrade this namenode", level, rpc.LatestLevel)
		}
		if err != nil || edit.Op == nil || (edit.GetClient() != nil && edit.GetClient().GetRequest().GetOp() == nil) {
			return nil, rpc.Errorf(rpc.Code_UNSUPPORTED, "entry %d of the edit log was written by a newer version of dfs: upgrade this namenode", entry.Index)
		}
		proposals[i].edit = edit
	}
	return proposals, nil
}

func (m machine) Image() io.WriterTo {
	m.state.mu.Lock()
	defer m.state.mu.Unlock()
	return m.state.copy()
}

func (m machine) Restore(r io.Reader) error {
	read, err := readImage(r)
	if err != nil {
		return err
	}
	m.state.mu.Lock()
	m.state.state, m.state.upgrade = read.state, read.upgrade
	m.state.mu.Unlock()
	if m.log != nil { // else the image is this namenode's own, which the log is opening
		m.hasher.replaced(read.state.Index())
	}
	m.startSteadyClock()
	m.keeper.Reset()
	m.loadDatanodes()
	m.loadRevoked()
	return nil
}

func (m machine) Lead(number uint64) {
	m.loadDatanodes() // the steady clock has been set since
	m.elected.Store(newTerm(m.server, number))
	m.news.raise()
}

func (m machine) Follow(abandoned []proposal) {
	if term := m.elected.Swap(nil); term != nil {
		term.end()
	}
	for _, proposal := range abandoned {
		proposal.done(proposal.edit, nil)
	}
	m.news.raise()
}
