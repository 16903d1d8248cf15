package editlog

// The data of a normal entry is a run of edits, each a uvarint length and that
// many bytes. A leader's first entry has none.

import (
	"context"
	"encoding/binary"
	"sync"
	"sync/atomic"
)

const (
	// entrySize bounds an entry of more than one edit.
	entrySize = 256 << 10
	// maxBacklog is the size of unapplied proposals at which WaitForRoom waits.
	maxBacklog = 8 << 20
	// proposalOverhead is roughly the memory that a proposal takes besides its edit.
	proposalOverhead = 256
)

func appendEdit(data, edit []byte) []byte {
	return append(binary.AppendUvarint(data, uint64(len(edit))), edit...)
}

// splitEdits appends the edits of an entry's data to edits, and says whether the data is well formed.
func splitEdits(edits [][]byte, data []byte) ([][]byte, bool) {
	for len(data) > 0 {
		length, n := binary.Uvarint(data)
		if n <= 0 || length > uint64(len(data)-n) {
			return edits, false
		}
		end := n + int(length)
		edits, data = append(edits, data[n:end:end]), data[end:]
	}
	return edits, true
}

// proposedEntry is the proposals that share one entry.
type proposedEntry[T any] struct {
	data     []byte
	payloads []T
	size     int64 // its share of the backlog
}

// proposals holds a leader's proposals from Propose until they are applied, and packs
// them into entries. Any goroutine may call add and waitForRoom.
//
// Invariant: each payload that add accepts comes out exactly once, in order, from takeApplied or close.
type proposals[T any] struct {
	backlog atomic.Int64 // the size of queued and submitted together; changed under mu

	mu     sync.Mutex         // guards the next three
	term   uint64             // 0 while proposals are refused; changed under the loop lock too
	queued []proposedEntry[T] // not yet given to Raft
	room   chan struct{}      // closed when the backlog shrinks; nil if nobody waits

	// submitted have been given to Raft, oldest first. The loop lock guards it.
	submitted []proposedEntry[T]
}

// add queues a copy of an edit, and says whether term is the one that is open.
func (p *proposals[T]) add(term uint64, edit []byte, payload T) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if term != p.term || term == 0 {
		return false
	}
	if len(p.queued) == 0 || len(p.queued[len(p.queued)-1].data)+len(edit) > entrySize {
		p.queued = append(p.queued, proposedEntry[T]{data: make([]byte, 0, binary.MaxVarintLen32+len(edit))})
	}
	entry, size := &p.queued[len(p.queued)-1], int64(proposalOverhead+len(edit))
	entry.data = appendEdit(entry.data, edit)
	entry.payloads = append(entry.payloads, payload)
	entry.size += size
	p.backlog.Add(size)
	return true
}

func (p *proposals[T]) waitForRoom(ctx context.Context) error {
	for p.backlog.Load() >= maxBacklog {
		room := p.watchRoom()
		if room == nil {
			break
		}
		select {
		case <-room:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// watchRoom returns what to wait on for room, or nil if there is room.
func (p *proposals[T]) watchRoom() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.backlog.Load() < maxBacklog {
		return nil
	}
	if p.room == nil {
		p.room = make(chan struct{})
	}
	return p.room
}

// open starts to accept proposals for a term.
func (p *proposals[T]) open(term uint64) { p.takeQueued(term) }

// submit gives each queued entry to propose. After an error it stops, and the caller must close.
func (p *proposals[T]) submit(propose func(data []byte) error) error {
	entries := p.takeQueued(p.term)
	p.submitted = append(p.submitted, entries...)
	for _, entry := range entries {
		if err := propose(entry.data); err != nil {
			return err
		}
	}
	return nil
}

// takeApplied returns the payloads of the oldest submitted entry, which is being applied.
// Every entry of a term is its leader's, so they are applied in the order that they were submitted.
func (p *proposals[T]) takeApplied() []T {
	entry := p.submitted[0]
	p.submitted[0] = proposedEntry[T]{}
	p.submitted = p.submitted[1:]
	p.release(entry)
	return entry.payloads
}

// close refuses further proposals, and returns the payloads of all that were not applied.
func (p *proposals[T]) close() (abandoned []T) {
	for _, entry := range append(p.submitted, p.takeQueued(0)...) {
		abandoned = append(abandoned, entry.payloads...)
		p.release(entry)
	}
	p.submitted = nil
	return abandoned
}

// takeQueued empties the queue, which from now on accepts proposals for term.
func (p *proposals[T]) takeQueued(term uint64) []proposedEntry[T] {
	p.mu.Lock()
	defer p.mu.Unlock()
	entries := p.queued
	p.term, p.queued = term, nil
	return entries
}

// release takes an entry out of the backlog.
func (p *proposals[T]) release(entry proposedEntry[T]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.backlog.Add(-entry.size) < maxBacklog && p.room != nil {
		close(p.room)
		p.room = nil
	}
}
