package dn

import (
	"context"
	"slices"
	"time"

	"dfs/internal/erasure"
	"dfs/rpc"
	"dfs/rpc/crc"
)

// shortRange is the longest range that is read in one request with others.
const shortRange = 64 << 10

// assembly reads the parts of an Assemble task in order, a packet at a time.
type assembly struct {
	node   *node
	blocks []sourceBlock
	parts  []*rpc.Assemble_Part // those that are not yet read whole
	done   uint64               // how much of the first part has been read
	sum    uint32               // of those bytes

	scratch []byte // for a short range
}

// sourceBlock is a block that an assembly reads.
type sourceBlock struct {
	*sources
	fetch erasure.Fetch
}

// partRange is what one packet holds of one part.
type partRange struct {
	part   *rpc.Assemble_Part
	offset uint64 // in the part's block
	data   []byte
	filled bool
}

// assemble writes a new block to a chain of targets. It also returns the sources that served bad bytes.
func (n *node) assemble(ctx context.Context, task *rpc.Task, work *rpc.Assemble) (corrupt []*rpc.Source, err error) {
	a, err := n.newAssembly(task, work)
	if err != nil {
		return nil, err
	}
	length, targets := task.GetBlockLength(), work.GetTargets()
	token := n.cluster.config().secret.Sign(rpc.Permit{Block: task.GetBlock(), End: length, Write: true}, n.cluster.clock.now())
	chain := &relay{pool: n.peers, to: targets[0], nodes: uint32(len(targets)), timeout: taskTimeout * time.Duration(len(targets))}
	defer func() { chain.close(err == nil) }()
	request := &rpc.BlockRequest{
		Op: rpc.BlockRequest_WRITE, Block: task.GetBlock(), Token: token, Chain: targets[1:], PatienceMs: uint32(taskTimeout.Milliseconds()),
	}
	if err := chain.connect(ctx, request); err != nil {
		return nil, errorAt(targets[0], err)
	}
	var sums []byte
	err = n.inPackets(ctx, length, func(offset uint64, data []byte) error {
		if err := a.read(ctx, data); err != nil {
			return err
		}
		sums = rpc.AppendSums(sums[:0], offset, data)
		return chain.send(&rpc.Packet{Offset: offset, Data: data, Sums: sums, Last: offset+uint64(len(data)) == length})
	})
	if err == nil {
		_, failure := chain.await(syncPoint{length, time.Now()})
		err = failure.Err()
	}
	return a.corruptSources(), err
}

func (n *node) newAssembly(task *rpc.Task, work *rpc.Assemble) (*assembly, error) {
	a := &assembly{node: n, parts: work.GetParts(), scratch: make([]byte, shortRange)}
	for _, from := range work.GetFrom() {
		s := newSources(n, from)
		fetch := s.read
		if from.GetCoding().GetData() != 0 {
			block, err := erasure.NewBlock(from.GetCoding(), from.GetBlockLength())
			if err != nil {
				return nil, err
			}
			fetch = s.decoding(block)
		}
		a.blocks = append(a.blocks, sourceBlock{s, fetch})
	}
	var length uint64
	for _, part := range a.parts {
		if int(part.GetFrom()) >= len(a.blocks) || part.GetLength() == 0 || part.GetLength() > task.GetBlockLength()-length {
			return nil, rpc.Errorf(rpc.Code_INVALID, "a part of block %016x is empty, too long or has no source", task.GetBlock())
		}
		length += part.GetLength()
	}
	if length == 0 || length != task.GetBlockLength() || len(work.GetTargets()) == 0 {
		return nil, rpc.Errorf(rpc.Code_INVALID, "the task for block %016x lacks parts or targets", task.GetBlock())
	}
	return a, nil
}

// read fills a packet with the next bytes, and verifies each part that ends in it.
func (a *assembly) read(ctx context.Context, packet []byte) error {
	ranges := a.nextRanges(packet)
	a.readShortRanges(ctx, ranges)
	for _, r := range ranges {
		block := a.blocks[r.part.From]
		if !r.filled {
			if err := block.fetch(ctx, 0, r.offset, r.data); err != nil {
				return err
			}
		}
		a.sum = crc.Update(a.sum, r.data)
		if r.offset+uint64(len(r.data)) < r.part.Offset+r.part.Length {
			continue
		}
		if a.sum != r.part.Crc {
			return rpc.Errorf(rpc.Code_CORRUPT, "the %d bytes at %d of block %016x are not those that were committed", r.part.Length, r.part.Offset, block.task.GetBlock())
		}
		a.sum = 0
	}
	return nil
}

// nextRanges divides a packet among the next parts.
func (a *assembly) nextRanges(packet []byte) (ranges []*partRange) {
	for len(packet) > 0 {
		part := a.parts[0]
		length := min(part.Length-a.done, uint64(len(packet)))
		ranges = append(ranges, &partRange{part: part, offset: part.Offset + a.done, data: packet[:length]})
		packet, a.done = packet[length:], a.done+length
		if a.done == part.Length {
			a.parts, a.done = a.parts[1:], 0
		}
	}
	return ranges
}

// readShortRanges saves round trips: it asks each node for many ranges at once. It ignores
// failures, because the caller reads whatever is not filled, from any source.
func (a *assembly) readShortRanges(ctx context.Context, ranges []*partRange) {
	nodes, byNode := map[string]*rpc.Datanode{}, map[string][]*partRange{}
	for _, r := range ranges {
		if holder := a.blocks[r.part.From].best(0).GetNode(); holder != nil && len(r.data) <= shortRange {
			nodes[holder.Name], byNode[holder.Name] = holder, append(byNode[holder.Name], r)
		}
	}
	for name, wanted := range byNode {
		for batch := range slices.Chunk(wanted, rpc.MaxRanges) {
			if a.readBatch(ctx, nodes[name], batch) != nil {
				break
			}
		}
	}
}

func (a *assembly) readBatch(ctx context.Context, holder *rpc.Datanode, batch []*partRange) error {
	request := new(rpc.BlockRequest)
	for _, r := range batch {
		block := a.blocks[r.part.From]
		request.Ranges = append(request.Ranges, &rpc.BlockRange{Block: block.task.GetBlock(), Offset: r.offset, Length: uint64(len(r.data)), Token: block.token()})
	}
	return a.node.peers.ReadRanges(ctx, holder, request, a.scratch, taskTimeout, func(i int, data []byte, err error) {
		copy(batch[i].data, data)
		batch[i].filled = err == nil
	})
}

func (a *assembly) corruptSources() (corrupt []*rpc.Source) {
	for _, block := range a.blocks {
		for _, source := range block.corrupt {
			corrupt = append(corrupt, &rpc.Source{Node: source.GetNode(), Shard: source.GetShard(), Block: block.task.GetBlock()})
		}
	}
	return corrupt
}
