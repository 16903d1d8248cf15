package datanodes

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"dfs/rpc"
)

// maxDirect is how many small writes at a time have connections of their own. That spares a
// lone writer the hand-off to a sender. Any more are sent in batches.
const maxDirect = 2

// smallWrite is an exchange of one packet, which goes to each node directly. A chain would
// spare the writer's network, but passing on so little takes longer than sending it again.
type smallWrite struct {
	set    *Set
	ctx    context.Context
	grant  *rpc.Grant
	packet rpc.Packet
	copies []smallCopy
	direct atomic.Bool // it is counted in Set.direct
	failed *Stream     // the one whose Send failed
}

// smallCopy is the part of a smallWrite for one node. It has a stream, or else joins a batch.
type smallCopy struct {
	node   *rpc.Datanode
	stream *Stream
	queued *queuedWrite
}

func (s *Set) startSmallWrite(ctx context.Context, grant *rpc.Grant, chain []*rpc.Datanode, offset uint64) (Exchange, error) {
	w := &smallWrite{set: s, ctx: ctx, grant: grant, copies: make([]smallCopy, len(chain))}
	w.direct.Store(true)
	if s.direct.Add(1) > maxDirect {
		w.endDirect()
	}
	for i, node := range chain {
		w.copies[i].node = node
		if !w.direct.Load() && !s.old.has(node.Name) {
			continue
		}
		stream, err := s.openStream(ctx, grant, chain[i:i+1], offset)
		if err != nil {
			w.Abort()
			return nil, err
		}
		w.copies[i].stream = stream
	}
	return w, nil
}

func (w *smallWrite) endDirect() {
	if w.direct.Swap(false) {
		w.set.direct.Add(-1)
	}
}

// Send keeps the packet's data until Await or Abort returns.
func (w *smallWrite) Send(packet *rpc.Packet) error {
	w.set.meter.Written.Add(uint64(len(packet.Data)))
	w.packet = *packet
	w.packet.Sums = slices.Clone(packet.Sums)
	for i := range w.copies {
		c := &w.copies[i]
		if c.stream == nil {
			c.queued = w.set.batcher.add(c.node, &rpc.SmallWrite{
				Block: w.grant.Block, Offset: packet.Offset, Token: w.grant.Token, Data: packet.Data, Sums: w.packet.Sums,
			})
		} else if err := c.stream.send(packet); err != nil {
			w.failed = c.stream
			return err
		}
	}
	return nil
}

func (w *smallWrite) Await(length uint64, _ bool) (holders []string, fault error) {
	defer w.endDirect()
	for _, c := range w.copies {
		var err error
		if c.stream != nil {
			_, err = c.stream.Await(length, true)
		} else {
			err = w.awaitQueued(c, length)
		}
		if err == nil {
			holders = append(holders, c.node.Name)
		}
		fault = cmp.Or(fault, err)
	}
	return holders, fault
}

// awaitQueued waits for a batch's answer. If the node does not know batches, it sends the packet again.
func (w *smallWrite) awaitQueued(c smallCopy, length uint64) error {
	select {
	case err := <-c.queued.result:
		if !errors.Is(err, errNoBatches) {
			return err
		}
	case <-w.ctx.Done():
		w.set.batcher.withdraw(c.queued)
		return context.Cause(w.ctx)
	}
	stream, err := w.set.openStream(w.ctx, w.grant, []*rpc.Datanode{c.node}, w.packet.Offset)
	if err != nil {
		return err
	}
	if err := stream.send(&w.packet); err != nil {
		return stream.Diagnose(err)
	}
	_, err = stream.Await(length, true)
	return err
}

func (w *smallWrite) Diagnose(err error) error {
	defer w.Abort()
	return w.failed.Diagnose(err)
}

func (w *smallWrite) Abort() {
	defer w.endDirect()
	for _, c := range w.copies {
		if c.stream != nil {
			c.stream.Abort()
		} else if c.queued != nil {
			w.set.batcher.withdraw(c.queued)
		}
	}
}
