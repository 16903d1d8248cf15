package nn

import (
	"io"
	"slices"
	"time"

	"dfs/nn/delegation"
	"dfs/nn/divergence"
	"dfs/nn/editlog"
	"dfs/nn/leader"
	"dfs/nn/namespace"
	"dfs/nn/replicated"
	"dfs/nn/trust"
	"dfs/rpc"
)

// machine is the server as the edit log sees it. It applies entries to the state, and tells
// the parts that depend on what has changed.
type machine struct{ *server }

func (m machine) Apply(entry editlog.Entry[leader.Proposal]) error {
	proposals, err := proposalsOf(entry)
	if err != nil {
		return err
	}
	own, t := entry.Local != nil, m.elected.Load()
	replies := make([]*rpc.Reply, len(proposals))
	waits := make([]delegation.Wait, len(proposals))
	var changes []namespace.BlockChange
	var expired []namespace.Expired
	m.state.Update(func(w replicated.Writer) {
		for i, proposal := range proposals {
			event := m.audit.Prepare(w.Namespace(), entry.Index, proposal.Edit)
			replies[i] = w.Apply(entry.Index, proposal.Edit)
			if t != nil {
				waits[i] = t.delegations.Applied(proposal.Author, w.Namespace().LastEdit())
			}
			m.steady.Follow(w.Namespace(), proposal.Edit, own)
			m.audit.Finish(event, proposal.Edit, replies[i])
		}
		changes, expired = w.Namespace().TakeChanges(), w.Namespace().TakeExpired()
		if slices.ContainsFunc(proposals, func(p leader.Proposal) bool { return divergence.AsksForHash(p.Edit) }) {
			m.divergence.Hasher.Start(entry.Index, w.Image())
		}
	})

	m.audit.FlushIfFull()
	if own {
		m.logExpired(expired)
	}
	if len(changes) > 0 {
		m.keeper.Changed(changes)
	}
	for i, proposal := range proposals {
		m.notifyParts(proposal.Edit)
		if t == nil { // the term was abandoned, so nothing has been recalled, and only the next leader may answer
			replies[i] = nil
		}
		if commit := proposal.Edit.GetClient().GetRequest().GetCommit(); commit != nil && replies[i].GetError().GetCode() == rpc.Code_CONFLICT {
			t.compactor.NoteConflict(commit.Inode)
		}
		if proposal.Done != nil {
			proposal.Done(proposal.Edit, replies[i], waits[i])
		}
	}
	return nil
}

// proposalsOf returns an entry's edits. Those that another namenode proposed have no Done.
func proposalsOf(entry editlog.Entry[leader.Proposal]) ([]leader.Proposal, error) {
	if entry.Local != nil {
		return entry.Local, nil
	}
	proposals := make([]leader.Proposal, len(entry.Edits))
	for i, encoded := range entry.Edits {
		edit, err := replicated.DecodeEdit(entry.Index, encoded)
		if err != nil {
			return nil, err
		}
		proposals[i].Edit = edit
	}
	return proposals, nil
}

// notifyParts updates the parts that keep a copy of something that an edit has changed.
func (m machine) notifyParts(edit *rpc.Edit) {
	switch {
	case edit.GetClient() != nil:
	case replicated.Datanodes.ChangedBy(edit):
		m.datanodes.Load()
	case trust.NeedsLoad(edit):
		m.loadTrust()
	case edit.GetAcceptRestore() != nil, edit.GetRollBack() != nil:
		m.keeper.Reset() // these edits change every block, without naming any
	case edit.GetConfigure() != nil, edit.GetRaiseLevel() != nil:
		m.changed.Raise()
	}
}

func (m machine) loadTrust() {
	m.warnIfFailed("saving the list of revoked certificates", m.trust.Load())
}

// logExpired writes one line about what one entry of the log has expired from the trash.
func (m machine) logExpired(expired []namespace.Expired) {
	if len(expired) == 0 {
		return
	}
	var files, bytes uint64
	for _, deletion := range expired {
		files, bytes = files+deletion.Files, bytes+deletion.Bytes
	}
	m.config.Logger.Info("trash has expired", "deletions", len(expired), "files", files, "bytes", bytes,
		"first", expired[0].Path, "last", expired[len(expired)-1].Path)
}

func (m machine) Image() io.WriterTo { return m.state.Image() }

func (m machine) Restore(r io.Reader) error {
	image, err := replicated.ReadImage(r)
	if err != nil {
		return err
	}
	m.state.Replace(image)
	if m.log != nil { // otherwise the log is being opened, and the image is this namenode's own
		m.divergence.Hasher.Replaced(m.state.Index())
	}
	m.startSteadyClock()
	m.keeper.Reset()
	m.datanodes.Load()
	m.loadTrust()
	return nil
}

func (m machine) Lead(number uint64, lastLed time.Time) {
	m.datanodes.Load() // the steady clock has been set since the last Load
	m.elected.Store(m.newTerm(number, lastLed))
	m.changed.Raise()
}

func (m machine) Follow(abandoned []leader.Proposal) {
	if t := m.elected.Swap(nil); t != nil {
		t.End()
	}
	for _, proposal := range abandoned {
		proposal.Done(proposal.Edit, nil, delegation.Wait{})
	}
	m.changed.Raise()
}
