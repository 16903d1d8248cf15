package editlog

import (
	"context"
	"io"

	"go.etcd.io/raft/v3/raftpb"

	"dfs/nn/editlog/store"
	"dfs/rpc"
)

// applied is the last entry that was applied, and the members as of that entry. The loop lock guards it.
type applied struct {
	index, term uint64
	members     membership
}

// applier passes entries and images to the Machine, and takes images from it. The loop lock guards it.
type applier[T any] struct {
	machine Machine[T]
	applied *applied
	edits   [][]byte // reused for each entry
}

// applyEdits applies a normal entry. Local has the payloads of its edits, if this leadership proposed them.
func (a *applier[T]) applyEdits(entry *raftpb.Entry, local []T) error {
	var ok bool
	a.edits, ok = splitEdits(a.edits[:0], entry.Data)
	if !ok {
		return rpc.Errorf(rpc.Code_IO, "entry %d of the edit log is malformed", entry.GetIndex())
	}
	return a.machine.Apply(Entry[T]{Index: entry.GetIndex(), Term: entry.GetTerm(), Edits: a.edits, Local: local})
}

func (a *applier[T]) restore(header store.Header, state io.Reader) error {
	if err := a.machine.Restore(state); err != nil {
		return err
	}
	*a.applied = applied{header.Index, header.Term, header.Members}
	return nil
}

func (a *applier[T]) capture() capturedImage {
	return capturedImage{store.Header{Index: a.applied.index, Term: a.applied.term, Members: a.applied.members}, a.machine.Image()}
}

// capturedImage is the machine's state as of an entry. Any goroutine may write it out.
type capturedImage struct {
	store.Header
	state io.WriterTo
}

// write writes the image, unless ctx ends first.
func (c capturedImage) write(ctx context.Context, w io.Writer) error {
	return store.WriteImage(writerFunc(func(data []byte) (int, error) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		return w.Write(data)
	}), c.Header, c.state)
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(data []byte) (int, error) { return w(data) }
