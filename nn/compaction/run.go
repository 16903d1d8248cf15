package compaction

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"dfs/internal/retry"
	"dfs/nn/namespace"
	"dfs/nn/replicated"
	"dfs/rpc"
)

const (
	// editsPerTurn is how many MoveExtents edits are logged together. A writer has one conflict for them all.
	editsPerTurn = 4
	// maxTurnPause bounds the pause after a turn, which leaves the namespace to clients for two thirds of the time.
	maxTurnPause = 50 * time.Millisecond
	// patience is how long a run waits for bandwidth, or for a lease to allow moves.
	patience = time.Minute
	// proofPatience is how long it waits for repair to confirm, or code, each new block.
	proofPatience = 5 * time.Minute
	// writerPatience is how long it waits for a writer to repeat a commit that had a conflict.
	writerPatience = 10 * time.Second
)

var (
	errStopped = rpc.Errorf(rpc.Code_UNAVAILABLE, "compaction is off, or the cluster is in safe mode or being upgraded")
	errGone    = rpc.Errorf(rpc.Code_STALE, "the file has been deleted")
	errNoRoom  = rpc.Errorf(rpc.Code_NO_SPACE, "the cluster has too little free space to copy the file")
)

// run is one compaction of one file.
type run struct {
	*Compactor
	file   namespace.Candidate // when the blocks were chosen
	chosen blockSet
	coded  bool   // a chosen block is stored as shards, so the new ones must be too
	writes uint64 // what countWrites returned after the last moves
}

// compact gives a file one run.
func (c *Compactor) compact(ctx context.Context, id uint64) error {
	r := &run{Compactor: c}
	// The blocks are chosen after this edit, because from it on the namespace notices if they come to be shared.
	if err := r.commit(openCopies(&rpc.OpenCopies{Inode: id})); err != nil {
		return err
	}
	err := r.emptyBlocks(ctx, id)
	if c.Allowed() { // otherwise prepare ends it later
		err = cmp.Or(err, c.Log.Commit(endCompaction(id)))
	}
	for block, use := range r.chosen {
		if !r.isLive(block) {
			c.Metrics.freedBytes.Add(float64(use.Length))
		}
	}
	return err
}

func openCopies(edit *rpc.OpenCopies) *rpc.Edit {
	return &rpc.Edit{Op: &rpc.Edit_OpenCopies{OpenCopies: edit}}
}

func (r *run) isLive(block uint64) bool {
	_, liveness := r.State.Block(block)
	return liveness == namespace.Live
}

func (r *run) commit(edits ...*rpc.Edit) error {
	if !r.mayCompact() {
		return errStopped
	}
	return r.Log.Commit(edits...)
}

func (r *run) emptyBlocks(ctx context.Context, id uint64) error {
	giveBack, err := r.chooseBlocks(id)
	defer giveBack()
	if err != nil || len(r.chosen) == 0 {
		return err
	}
	for from := uint64(0); ; {
		s := nextStage(r.State.Frozen().ExtentsOf(id, from), r.chosen, r.file.BlockSize)
		if len(s.copies) == 0 {
			break
		}
		if err := r.fill(ctx, s); err != nil {
			return err
		}
		if err := r.move(ctx, s); err != nil {
			return err
		}
		from = s.end
	}
	r.Metrics.finished.Inc()
	return nil
}

// chooseBlocks decides what the run does, and sets aside the space for it.
func (r *run) chooseBlocks(id uint64) (giveBack func(), err error) {
	state := r.State.Frozen()
	file, exists := state.Candidate(id)
	if !exists {
		return func() {}, errGone
	}
	r.file = file
	l, e := layoutOf(state, id), r.effortFor(r.file)
	if e == thorough {
		r.schedule.noteThoroughRun(id)
	}
	giveBack = r.space.take(func(room uint64) uint64 {
		r.chosen = l.within(e, room)
		live, _, _ := r.chosen.totals()
		return live
	})
	for block := range r.chosen {
		stored, _ := state.Block(block)
		r.coded = r.coded || stored.Coding != nil
	}
	if len(r.chosen) == 0 && len(l.choose(e, isMovable)) > 0 {
		err = errNoRoom
	}
	return giveBack, err
}

// fill makes a stage's blocks, and has datanodes copy the bytes into them.
func (r *run) fill(ctx context.Context, s *stage) error {
	id := r.file.Inode
	if err := r.commit(openCopies(&rpc.OpenCopies{Inode: id, Count: uint32(len(s.copies)), Sources: slices.Sorted(maps.Keys(s.sources))})); err != nil {
		return err
	}
	ids := replicated.View(r.State, func(state *namespace.State) []uint64 { return state.Copies(id) })
	if len(ids) != len(s.copies) {
		return errStopped // by a rollback
	}
	s.keepParts(r.isLive) // a writer may have freed a source just before that edit
	seal := &rpc.SealCopies{Inode: id}
	for i, b := range s.copies {
		b.id = ids[i]
		holders, err := r.assemble(ctx, b)
		if err != nil {
			return err
		}
		r.Metrics.copiedBytes.Add(float64(b.length))
		seal.Blocks = append(seal.Blocks, &rpc.BlockUpdate{Block: b.id, Length: b.length, Holders: holders})
	}
	return r.commit(&rpc.Edit{Op: &rpc.Edit_SealCopies{SealCopies: seal}})
}

func (r *run) assemble(ctx context.Context, b *newBlock) (holders []string, err error) {
	var outcome <-chan error
	err = r.whileBusy(ctx, patience, func() (err error) {
		holders, outcome, err = r.Blocks.Assemble(b.id, b.parts)
		return err
	})
	if err != nil {
		return nil, err
	}
	select {
	case err := <-outcome:
		return holders, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// move points the file's extents at a stage's blocks, in turns with the file's writer.
func (r *run) move(ctx context.Context, s *stage) error {
	copied := s.moves()
	if len(copied) == 0 {
		return nil
	}
	for from := copied[0].Offset; ; {
		if err := r.whileBusy(ctx, proofPatience*time.Duration(len(s.copies)), func() error { return r.checkProven(s) }); err != nil {
			return err
		}
		r.letWriterCommit(ctx)
		moves := remainingMoves(r.State.Frozen().ExtentsOf(r.file.Inode, from), copied, editsPerTurn*namespace.MaxMoves)
		if len(moves) == 0 {
			return nil
		}
		began := time.Now()
		err := r.commit(r.moveEdits(moves)...)
		r.writes = r.countWrites()
		pause := min(2*time.Since(began), maxTurnPause)
		switch {
		case rpc.CodeOf(err) == rpc.Code_BUSY:
			err = r.whileBusy(ctx, patience, r.checkMovable)
		case err == nil:
			r.Metrics.movedExtents.Add(float64(len(moves)))
			from = moves[len(moves)-1].Offset + moves[len(moves)-1].Length
		}
		if err := cmp.Or(err, retry.Sleep(ctx, pause)); err != nil {
			return err
		}
	}
}

func (r *run) moveEdits(moves []*rpc.MoveExtents_Move) (edits []*rpc.Edit) {
	for chunk := range slices.Chunk(moves, namespace.MaxMoves) {
		edits = append(edits, &rpc.Edit{Op: &rpc.Edit_MoveExtents{MoveExtents: &rpc.MoveExtents{Inode: r.file.Inode, Moves: chunk}}})
	}
	return edits
}

func (r *run) checkProven(s *stage) error {
	for _, b := range s.copies {
		if !r.Blocks.IsProven(b.id, r.coded) {
			return rpc.Errorf(rpc.Code_BUSY, "the new block %016x lacks copies, or is not yet coded", b.id)
		}
	}
	return nil
}

func (r *run) current() namespace.Candidate {
	return replicated.View(r.State, func(state *namespace.State) namespace.Candidate {
		file, _ := state.Candidate(r.file.Inode)
		return file
	})
}

func (r *run) checkMovable() error {
	if !r.current().Movable {
		return rpc.Errorf(rpc.Code_BUSY, "the file has a writer that does not allow moves")
	}
	return nil
}

// countWrites counts the changes to the file's contents that were not moves.
func (r *run) countWrites() uint64 {
	file := r.current()
	return file.Version - file.Moves
}

// letWriterCommit waits for a writer that has had a conflict. Otherwise each of its tries could meet new moves.
func (r *run) letWriterCommit(ctx context.Context) {
	if !r.schedule.takeConflict(r.file.Inode) {
		return
	}
	_ = r.whileBusy(ctx, writerPatience, func() error {
		if r.countWrites() == r.writes {
			return rpc.Errorf(rpc.Code_BUSY, "the writer has not committed")
		}
		return nil
	})
}

// whileBusy repeats a step that fails with BUSY, for a limited time, and while the run has a purpose.
func (r *run) whileBusy(ctx context.Context, limit time.Duration, step func() error) error {
	backoff := retry.Backoff{First: time.Millisecond, Longest: 100 * time.Millisecond}
	for deadline := time.Now().Add(limit); ; {
		if !r.mayCompact() {
			return errStopped
		}
		if r.current().Inode == 0 {
			return errGone
		}
		if err := step(); rpc.CodeOf(err) != rpc.Code_BUSY || time.Now().After(deadline) {
			return err
		}
		if err := retry.Sleep(ctx, backoff.Next()); err != nil {
			return err
		}
	}
}
