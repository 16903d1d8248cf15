package client

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"dfs/client/internal/datanodes"
	"dfs/client/internal/extents"
	"dfs/client/internal/pending"
	"dfs/rpc"
	"dfs/rpc/crc"
)

// block is a block that is open under the lease.
type block struct {
	grant   *rpc.Grant
	chain   []*rpc.Datanode
	granted time.Time
	stream  datanodes.Exchange // nil between exchanges
	sent    uint64
	asked   bool // the last packet asked for a sync
	ended   bool // and was the last of its exchange
	// committed is written by a checkpoint, and read once that is joined.
	committed uint64
}

// current returns the block that takes the next bytes, or nil.
func (w *writer) current() *block {
	if n := len(w.blocks); n > 0 && w.blocks[n-1].sent < w.blocks[n-1].grant.Limit {
		return w.blocks[n-1]
	}
	return nil
}

func (w *writer) blockIsOld(now time.Time) bool {
	b := w.current()
	return b != nil && now.Sub(b.granted) >= blockTime
}

// errUnplaced marks a grant that was of no use, where the next may be.
var errUnplaced = errors.New("no block could be placed")

// nextBlock returns a block with room. It asks for the file's last one only if
// it has none open: that one is then closed, unless it failed or is full.
func (w *writer) nextBlock() (*block, error) {
	if b := w.current(); b != nil {
		return b, nil
	}
	n := w.inode
	request := n.leaseRequest(rpc.Lease_TAIL)
	switch {
	case w.lease.rewrite:
		if err := w.join(); err != nil {
			return nil, err
		}
		n.mu.Lock()
		request = n.rewriteRequest(n.attr.Version)
		n.mu.Unlock()
	case len(w.blocks) > 0:
		request.GetLease().Block = rpc.Lease_FRESH
	}
	reply, err := n.client.start(w.lease.ctx, request).wait(w.lease.ctx)
	if err != nil {
		return nil, err
	}
	b, err := n.vet(w.lease.ctx, reply.Grant)
	if rpc.CodeOf(err) == rpc.Code_NO_REPLICA {
		return nil, fmt.Errorf("%w: %w", errUnplaced, err)
	}
	if err != nil {
		return nil, err
	}
	w.blocks = append(w.blocks, b)
	return b, nil
}

func (w *writer) perform(next step) error {
	if next.batch != nil {
		filled, err := w.send(next.batch, next.commit)
		if err != nil {
			return err
		}
		w.sent++
		if filled {
			next.commit = max(next.commit, inBackground)
		}
	}
	if next.commit == noCommit {
		return nil
	}
	return w.checkpoint(next.commit)
}

// send sends a batch, and says whether that filled a block. The last packet asks
// for what the commit will need, so that a small write is one system call.
func (w *writer) send(batch *pending.Batch, commit commitKind) (filled bool, err error) {
	data := batch.Data()
	for at := 0; at < len(data); {
		b, err := w.nextBlock()
		if err != nil {
			return false, err
		}
		room := b.grant.Limit - b.sent
		packet := &rpc.Packet{Offset: b.sent, Data: data[at:][:min(uint64(len(data)-at), room)]}
		full := uint64(len(packet.Data)) == room
		w.sums = rpc.AppendSums(w.sums[:0], packet.Offset, packet.Data)
		packet.Sums, packet.Last, packet.Sync = w.sums, full || commit >= inLine, full || commit != noCommit
		if err := w.sendPacket(b, packet); err != nil {
			return false, err
		}
		w.record(batch, at, b.grant.Block, packet)
		at, filled = at+len(packet.Data), filled || full
	}
	return filled, nil
}

func (w *writer) sendPacket(b *block, packet *rpc.Packet) (err error) {
	if b.stream == nil {
		if b.stream, err = w.inode.client.files.datanodes.Write(w.lease.ctx, b.grant, b.chain, packet); err != nil {
			return err
		}
	}
	b.sent, b.asked, b.ended = b.sent+uint64(len(packet.Data)), packet.Sync, packet.Last
	stream := b.stream
	if err := stream.Send(packet); err != nil {
		// The checkpoint may have found the cause first, and cut the stream short.
		if cause := w.join(); cause != nil {
			return cause
		}
		return stream.Blame(err)
	}
	return nil
}

// record notes where the bytes of a packet, which start at `at` in their batch, belong in the file.
func (w *writer) record(batch *pending.Batch, at int, block uint64, packet *rpc.Packet) {
	for _, run := range batch.Runs {
		from, to := max(run.At, at), min(run.At+run.Length, at+len(packet.Data))
		if from >= to {
			continue
		}
		write := extents.Extent{
			Offset: run.Offset + uint64(from-run.At), Length: uint64(to - from),
			Block: block, BlockOffset: packet.Offset + uint64(from-at), Data: batch.Data()[from:to],
		}
		if len(write.Data) == len(packet.Data) {
			write.CRC = sumOf(packet)
		} else {
			write.CRC = crc.Sum(write.Data)
		}
		w.writes = append(w.writes, write)
	}
}

// sumOf returns the CRC of a packet's data, without another pass over it.
func sumOf(packet *rpc.Packet) (sum uint32) {
	for i, piece := range rpc.Pieces(packet.Offset, packet.Data) {
		sum = crc.Join(sum, binary.LittleEndian.Uint32(packet.Sums[i*rpc.SumSize:]), uint64(len(piece)))
	}
	return sum
}

// endExchange hangs up politely on a chain whose bytes are all committed.
func (w *writer) endExchange() {
	b := w.current()
	if b == nil || b.stream == nil {
		return
	}
	if w.sendPacket(b, &rpc.Packet{Offset: b.sent, Sync: true, Last: true}) == nil {
		_, _ = b.stream.Await(b.sent, true) // a failure now loses nothing
	}
}

// letGoOfBlocks returns the updates that leave no block open. No checkpoint may be running.
func (w *writer) letGoOfBlocks(next rpc.BlockUpdate_Next) (updates []*rpc.BlockUpdate) {
	for _, b := range w.blocks {
		if b.stream != nil {
			b.stream.Abort()
		}
		updates = append(updates, &rpc.BlockUpdate{Block: b.grant.Block, Length: b.committed, Next: next})
	}
	w.blocks = nil
	return updates
}
