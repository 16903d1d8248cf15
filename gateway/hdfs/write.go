package hdfs

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/gateway/hdfs/wire"
	"dfs/rpc"
)

const (
	// closeRecovery is the stage of a program that has had an ack for all of a block but its empty last packet. It sends nothing more.
	closeRecovery = 5
	// maxUnacknowledged is far above the 80 packets that Java keeps in flight.
	maxUnacknowledged = 1024
	// A commit costs a sync of the datanodes and of the namenode. So while full packets keep coming, one commit
	// takes commitBytes. That is half of what Java sends without an ack, so it sends the other half meanwhile.
	fullPacket  = 60 << 10
	commitBytes = 2 << 20
	// packetGap is how long the next packet may take. An hflush looks like any other packet, and then none follows.
	packetGap = 2 * time.Millisecond
	// heartbeatInterval keeps a program from giving up on a commit that waits for the cluster. Java waits about a minute.
	heartbeatInterval = 15 * time.Second
)

// write takes a block's packets, or the rest of them.
func (t *transfer) write(r *wire.WriteBlock) error {
	packets, err := wire.NewPacketReader(t.in, r.Checksums)
	if err != nil {
		return t.refuse(err)
	}
	w, err := t.writers.find(t.ctx, holderKey{t.account.Uid, t.ticket.GetWriter()}, t.block.file)
	if err != nil {
		return t.refuse(err)
	}
	if size := w.size(); size < t.block.start || size-t.block.start < r.GetAcknowledged() {
		return t.refuse(w.fail(errLeaseLost("the file has been cut shorter")))
	}
	if err := t.accept(&wire.TransferReply{BadNode: new("")}); err != nil || r.GetStage() == closeRecovery {
		return err
	}
	b := &blockReceiver{
		transfer: t, writer: w, packets: packets, received: make(chan receivedPacket, maxUnacknowledged),
		success: slices.Repeat([]wire.Status{wire.Status_OK}, 1+len(r.Others)),
	}
	return b.run()
}

// blockReceiver adds a block's packets to a writer. A second goroutine commits them, and then acknowledges them.
type blockReceiver struct {
	*transfer
	writer   *writer
	packets  *wire.PacketReader
	received chan receivedPacket
	success  []wire.Status // what an ack says, for each node of the pipeline
}

type receivedPacket struct {
	number int64
	length int
	urgent bool // the program may be waiting for its ack
}

func (b *blockReceiver) run() error {
	var acknowledging sync.WaitGroup
	var failedCommit error
	acknowledging.Go(func() {
		if failedCommit = b.acknowledge(); failedCommit != nil {
			_ = b.sendStatus(wire.Status_FAILED) // the program then hangs up, and asks why
			for range b.received {
			}
		}
	})
	err := b.receive()
	close(b.received)
	acknowledging.Wait()
	status := wire.Status_FAILED
	switch {
	case err == nil || failedCommit != nil || isOrdinaryEnd(err):
		return cmp.Or(failedCommit, err)
	case errors.Is(err, errStopping):
		status, err = wire.Status_RESTARTING, io.EOF // the connection is of no use to the next gateway
	case errors.Is(err, wire.ErrChecksum):
		status = wire.Status_BAD_CHECKSUM
	}
	if b.sendStatus(status) == nil {
		b.drain()
	}
	return err
}

func (b *blockReceiver) sendStatus(status wire.Status) error {
	return b.send(appendMessages, &wire.Ack{Number: new(int64(wire.OutOfBand)), Statuses: []wire.Status{status}})
}

func (b *blockReceiver) ack(number int64) *wire.Ack {
	return &wire.Ack{Number: &number, Statuses: b.success}
}

// receive returns nil after the block's last packet.
func (b *blockReceiver) receive() error {
	for b.stopping.Err() == nil {
		if _, err := b.await(b.idleTimeout()); err != nil {
			return err
		}
		header, err := b.packets.Next()
		if err != nil {
			return err
		}
		b.writer.holder.renew()
		if header.GetNumber() == wire.Heartbeat && header.GetLength() == 0 {
			if err := b.send(appendMessages, b.ack(wire.Heartbeat)); err != nil {
				return err
			}
			continue
		}
		if err := b.addData(header); err != nil {
			return err
		}
		length := int(header.GetLength())
		b.received <- receivedPacket{header.GetNumber(), length, length < fullPacket || header.GetSync() || header.GetLast()}
		if header.GetLast() {
			return nil
		}
	}
	return errStopping
}

func (b *blockReceiver) addData(header *wire.PacketHeader) error {
	if header.GetOffset() > rpc.MaxFileSize {
		return rpc.Errorf(rpc.Code_INVALID, "no block has an offset of %d", header.GetOffset())
	}
	for offset, left := b.block.start+uint64(header.GetOffset()), int(header.GetLength()); left > 0; {
		data, err := b.packets.Data()
		if err != nil {
			return err
		}
		added, err := b.writer.add(b.ctx, b.Client, offset, data)
		if err != nil {
			return err
		}
		b.count(0, added)
		offset, left = offset+uint64(len(data)), left-len(data)
		if left > 0 { // the cluster may have kept the writer waiting
			b.setReadTimeout(b.PeerTimeout, false)
		}
	}
	return nil
}

// acknowledge commits and acknowledges packets, until there are no more.
func (b *blockReceiver) acknowledge() error {
	for first := range b.received {
		acks := b.gather(first)
		if err := b.commit(); err != nil {
			return err
		}
		if err := b.send(appendMessages, acks...); err != nil {
			return err
		}
	}
	return nil
}

// gather returns the acks of the packets that the next commit is for.
func (b *blockReceiver) gather(next receivedPacket) (acks []proto.Message) {
	urgent, length := false, 0
	for open := true; open; {
		acks, urgent, length = append(acks, b.ack(next.number)), urgent || next.urgent, length+next.length
		if length >= commitBytes || len(acks) == maxUnacknowledged || urgent && len(b.received) == 0 {
			break
		}
		select {
		case next, open = <-b.received:
			continue
		default:
		}
		select {
		case next, open = <-b.received:
		case <-time.After(packetGap):
			open = false
		}
	}
	return acks
}

func (b *blockReceiver) commit() error {
	committed := make(chan struct{})
	var heartbeats sync.WaitGroup
	heartbeats.Add(1)
	timer := time.AfterFunc(heartbeatInterval, func() {
		defer heartbeats.Done()
		for b.send(appendMessages, b.ack(wire.Heartbeat)) == nil {
			b.writer.holder.renew()
			select {
			case <-committed:
				return
			case <-time.After(heartbeatInterval):
			}
		}
	})
	err := b.writer.flush()
	if !timer.Stop() {
		close(committed)
		heartbeats.Wait()
	}
	return err
}
