package repair

import (
	"dfs/nn/namespace"
	"dfs/rpc"
)

const (
	// MaxAssemblyParts bounds the parts of one assembly. They lie in at most namespace.MaxSources
	// blocks, so its order fits in a message.
	MaxAssemblyParts = 1 << 14
	// SmallAssembly is the most bytes that may use the space which a full cluster keeps for repair.
	SmallAssembly = 1 << 20

	// Each part and each source takes this much of a window, beside its bytes.
	partCost, sourceCost = 4 << 10, 32 << 10
)

var errRepairFirst = rpc.Errorf(rpc.Code_BUSY, "the datanodes have more urgent copies to make")

// assembler orders datanodes to make a new block from parts of others. That is the least
// urgent work: it waits for any block that lacks copies, and uses only half of each window.
type assembler struct {
	env      *env
	nodes    *registry
	surveyor *surveyor
	queue    *workQueue
	targets  *targetPicker
	tasks    *taskTable
}

// start implements Keeper.Assemble.
func (a *assembler) start(block uint64, parts []namespace.Extent) (holders []string, outcome <-chan error, err error) {
	if !a.env.mayAct() || a.queue.len(toRescue)+a.queue.len(toCopy) > 0 {
		return nil, nil, errRepairFirst
	}
	var length uint64
	for _, part := range parts {
		length += part.Length
	}
	chain, err := a.pickChain(block, length)
	if err != nil {
		return nil, nil, err
	}
	worker, window := chain[0], a.tasks.windowFor(toSpread)
	if worker.pending.inbound >= window {
		return nil, nil, errRepairFirst
	}
	work, read, err := a.describe(parts, worker, window)
	if err != nil {
		return nil, nil, err
	}
	work.Targets = infos(chain)

	order := &rpc.Task{Work: &rpc.Task_Assemble{Assemble: work}}
	t := a.tasks.start(worker, a.surveyor.survey(block), order)
	order.BlockLength = length
	ended := make(chan error, 1)
	t.bytes, t.outcome = int64(length)*int64(len(chain)), ended
	t.charge(&worker.pending.inbound, int64(len(parts))*partCost+int64(len(read))*sourceCost)
	for _, n := range chain {
		t.charge(&n.pending.arriving, int64(length))
		t.charge(&n.pending.inbound, a.tasks.costOf(length))
		holders = append(holders, n.name())
	}
	for _, part := range work.Parts {
		read[part.From].bytes += int64(part.Length)
	}
	for _, r := range read {
		t.charge(&r.node.pending.outbound, r.bytes)
	}
	return holders, ended, nil
}

// fullReplicas returns how many replicas a new block needs before it may replace others. Nodes
// that are away count, because the old blocks may have replicas on them.
func (a *assembler) fullReplicas(s *survey) int {
	nodes := 0
	for _, n := range a.nodes.all {
		if !n.decommissioning() {
			nodes++
		}
	}
	return max(min(s.whole.Copies, nodes), 1)
}

// pickChain chooses a node for every replica of a new block.
func (a *assembler) pickChain(block, length uint64) (chain []*node, err error) {
	s := a.surveyor.survey(block)
	if s.liveness != namespace.Live || s.block.State != namespace.Open {
		return nil, rpc.Errorf(rpc.Code_CONFLICT, "block %s is no longer open", blockName(block))
	}
	f, urgency := s.whole, toSpread
	f.length = length
	if length <= SmallAssembly {
		urgency = toMove
	}
	set := s.noRacks(f)
	a.targets.begin(s, anyCopy)
	for wanted := a.fullReplicas(s); len(chain) < wanted; {
		target, ok := a.targets.pick(set, f, urgency, nil)
		if !ok {
			return nil, rpc.Errorf(rpc.Code_NO_DATANODES, "fewer than %d live datanodes have room for %d bytes", wanted, length)
		}
		chain = append(chain, target)
	}
	groupByRack(chain)
	return chain, nil
}

// sourceLoad is how much an assembly is likely to read of one block, and from which node.
type sourceLoad struct {
	node  *node
	bytes int64
}

// describe tells a worker where to read some parts. The loads are in the order of Assemble.from.
func (a *assembler) describe(parts []namespace.Extent, worker *node, window int64) (*rpc.Assemble, []sourceLoad, error) {
	work, indexes := new(rpc.Assemble), map[uint64]uint32{}
	var loads []sourceLoad
	for _, part := range parts {
		if _, listed := indexes[part.Block]; !listed {
			s := a.surveyor.survey(part.Block)
			sources, read := s.sourcesFor(0, worker, window)
			if read == 0 {
				return nil, nil, rpc.Errorf(rpc.Code_NO_REPLICA, "block %s cannot be read", blockName(part.Block))
			}
			if sources[0].node.pending.outbound >= window {
				return nil, nil, errRepairFirst
			}
			indexes[part.Block] = uint32(len(work.From))
			work.From = append(work.From, &rpc.Task{Block: part.Block, BlockLength: s.block.Length, Coding: s.block.Coding, Sources: sourceMessages(sources)})
			loads = append(loads, sourceLoad{node: sources[0].node})
		}
		work.Parts = append(work.Parts, &rpc.Assemble_Part{From: indexes[part.Block], Offset: part.BlockOffset, Length: part.Length, Crc: part.CRC})
	}
	return work, loads, nil
}

// isProven implements Keeper.IsProven.
func (a *assembler) isProven(block uint64, coded bool) bool {
	s := a.surveyor.survey(block)
	if s.liveness != namespace.Live || s.block.State != namespace.Sealed || coded && s.needsConversion() {
		return false
	}
	if s.stored.coding != nil {
		return s.count(s.stored, proven) == s.stored.Copies
	}
	return s.count(s.stored, proven) >= a.fullReplicas(s)
}
