package openfile

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"dfs/client/internal/datanodes"
	"dfs/client/internal/extents"
	"dfs/client/internal/pending"
	"dfs/rpc"
	"dfs/rpc/crc"
)

// block is a block that is open under the lease.
type block struct {
	grant     *rpc.Grant
	chain     []*rpc.Datanode
	location  *rpc.Location // from which the client reads back what it has committed
	granted   time.Time
	sent      uint64 // the block's length, with all that was sent to it
	committed uint64 // its length as of the last commit

	exchange      datanodes.Exchange // nil between exchanges
	syncRequested bool               // the last packet asked for a sync, which no commit has taken yet
	lastSent      bool               // the last packet ended the exchange
}

// blockSync is what a commit must wait for, and then say, about one block.
type blockSync struct {
	block    *block             // a commit in the background may read only its grant and location
	exchange datanodes.Exchange // nil if there is nothing to wait for
	isLast   bool               // the exchange ends with this sync
	update   *rpc.BlockUpdate
}

// blockWriter sends a writer's batches to datanodes, and records where their bytes went.
// Only the writer's goroutine uses it.
type blockWriter struct {
	ctx       context.Context // the lease's
	datanodes interface {
		Write(ctx context.Context, grant *rpc.Grant, chain []*rpc.Datanode, first *rpc.Packet) (datanodes.Exchange, error)
	}
	source interface {
		requestBlock(fresh bool) (*block, error)
		joinCommit() error
	}

	open   []*block         // only the last may have room
	writes []extents.Extent // sent, and not yet given to a commit
	sums   []byte           // reused for each packet
}

// current returns the block that takes the next bytes, or nil.
func (w *blockWriter) current() *block {
	if n := len(w.open); n > 0 && w.open[n-1].sent < w.open[n-1].grant.Limit {
		return w.open[n-1]
	}
	return nil
}

func (w *blockWriter) currentIsOld(now time.Time) bool {
	b := w.current()
	return b != nil && now.Sub(b.granted) >= maxBlockTime
}

// blockWithRoom returns the current block, or gets another. While a block is still open,
// the file's last block is that one or an earlier one, so the next must be fresh.
func (w *blockWriter) blockWithRoom() (*block, error) {
	if b := w.current(); b != nil {
		return b, nil
	}
	b, err := w.source.requestBlock(len(w.open) > 0)
	if err != nil {
		return nil, err
	}
	w.open = append(w.open, b)
	return b, nil
}

// send sends a batch, and says whether that filled a block. The packets already ask for
// the sync that the commit will need, so that a small write is one system call.
func (w *blockWriter) send(batch *pending.Batch, kind commitKind) (filledBlock bool, err error) {
	if batch.Hole.Length > 0 {
		w.writes = append(w.writes, batch.Hole)
	}
	data := batch.Data()
	for at := 0; at < len(data); {
		b, err := w.blockWithRoom()
		if err != nil {
			return false, err
		}
		room := b.grant.Limit - b.sent
		packet := &rpc.Packet{Offset: b.sent, Data: data[at:][:min(uint64(len(data)-at), room)]}
		full := uint64(len(packet.Data)) == room
		w.sums = rpc.AppendSums(w.sums[:0], packet.Offset, packet.Data)
		packet.Sums = w.sums
		packet.Last, packet.Sync = full || kind >= commitAndEndExchange, full || kind != noCommit
		if err := w.sendPacket(b, packet); err != nil {
			return false, err
		}
		w.record(batch, at, b.grant.Block, packet)
		at += len(packet.Data)
		filledBlock = filledBlock || full
	}
	return filledBlock, nil
}

func (w *blockWriter) sendPacket(b *block, packet *rpc.Packet) error {
	if b.exchange == nil {
		exchange, err := w.datanodes.Write(w.ctx, b.grant, b.chain, packet)
		if err != nil {
			return err
		}
		b.exchange = exchange
	}
	b.sent += uint64(len(packet.Data))
	b.syncRequested, b.lastSent = packet.Sync, packet.Last
	exchange := b.exchange
	if err := exchange.Send(packet); err != nil {
		// The commit in the background may have met the cause first, and aborted the exchange.
		if cause := w.source.joinCommit(); cause != nil {
			return cause
		}
		return exchange.Diagnose(err)
	}
	return nil
}

// record notes where in the file the bytes of a packet belong. They start at `at` in their batch.
func (w *blockWriter) record(batch *pending.Batch, at int, block uint64, packet *rpc.Packet) {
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

// requestSyncs asks the datanodes to sync all that was sent. It returns what a commit needs:
// the writes since the last one, and a blockSync for each open block. No commit may be running.
func (w *blockWriter) requestSyncs(kind commitKind) (writes []extents.Extent, syncs []blockSync, err error) {
	for _, b := range w.open {
		requested := b.lastSent || (b.syncRequested && kind == commitInBackground)
		if b.exchange != nil && !requested {
			if err := w.sendPacket(b, &rpc.Packet{Offset: b.sent, Sync: true, Last: kind >= commitAndEndExchange}); err != nil {
				return nil, nil, err
			}
		}
		update := &rpc.BlockUpdate{Block: b.grant.Block, Length: b.sent}
		if kind >= commitAndCloseBlock || b.sent == b.grant.Limit {
			update.Next = rpc.BlockUpdate_CLOSE
		}
		syncs = append(syncs, blockSync{b, b.exchange, b.lastSent, update})
		b.syncRequested = false
	}
	writes, w.writes = w.writes, nil
	return writes, syncs, nil
}

// noteCommitted forgets the exchanges and the blocks that a commit has ended.
func (w *blockWriter) noteCommitted(syncs []blockSync) {
	for _, s := range syncs {
		s.block.committed = s.update.Length
		if s.isLast {
			s.block.exchange, s.block.lastSent = nil, false
		}
		if s.update.Next != rpc.BlockUpdate_STAY_OPEN {
			w.open = slices.DeleteFunc(w.open, func(b *block) bool { return b == s.block })
		}
	}
}

// endExchange ends the current exchange cleanly, so that its connection can be used again.
// All its bytes must be committed.
func (w *blockWriter) endExchange() {
	b := w.current()
	if b == nil || b.exchange == nil {
		return
	}
	if w.sendPacket(b, &rpc.Packet{Offset: b.sent, Sync: true, Last: true}) == nil {
		_, _ = b.exchange.Await(b.sent, true) // a failure now loses nothing
	}
}

// abandonAll forgets the open blocks and the uncommitted writes. It returns the updates that
// close or seal the blocks at their committed lengths. No commit may be running.
func (w *blockWriter) abandonAll(next rpc.BlockUpdate_Next) (updates []*rpc.BlockUpdate) {
	for _, b := range w.open {
		if b.exchange != nil {
			b.exchange.Abort()
		}
		updates = append(updates, &rpc.BlockUpdate{Block: b.grant.Block, Length: b.committed, Next: next})
	}
	w.open, w.writes = nil, nil
	return updates
}
