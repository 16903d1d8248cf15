package repair

import (
	"cmp"
	"slices"
	"time"

	"dfs/nn/namespace"
	"dfs/rpc"
)

// A conversion adds the new form beside the old, waits until its copies are
// proven, and logs it. The old form is then a leftover like any other. A change
// of policy goes by way of replicas.

// leastShardLength keeps blocks with smaller shards replicated, as their many
// pieces would cost more than they save. At this size, too, the shards of
// different policies always differ in length.
const leastShardLength = 16 * rpc.ChunkSize

// encoding is a finished Encode whose shards have not all been reported yet.
type encoding struct {
	edit  *rpc.CodeBlock
	until time.Time
}

func sameCoding(a, b *rpc.Coding) bool {
	return a.GetData() == b.GetData() && a.GetParity() == b.GetParity()
}

// wantedForm returns the form that a block should be converted to, or stay in.
func (k *Keeper) wantedForm(s *survey) form {
	wanted := s.block.WantCoding
	if wanted.GetData() == 0 || wanted.ShardLength(s.block.Length) < leastShardLength {
		return s.whole
	}
	if s.stored.coding != nil && s.count(s.stored, settled) < s.stored.Needed && s.count(s.whole, readable) > 0 {
		return s.whole // too many shards were lost before the last replica went: start again
	}
	return coded(&s.block, wanted)
}

// attainable returns how many replicas a block must have before its shards go:
// all, unless the cluster has too few nodes.
func (k *Keeper) attainable(s *survey) int { return max(min(s.whole.Copies, len(k.serving)), 1) }

// CheckCoding refuses a policy that the cluster has too few datanodes for.
func (k *Keeper) CheckCoding(coding *rpc.Coding) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.serving) < coding.Shards() {
		return rpc.Errorf(rpc.Code_INVALID, "%s needs %d datanodes, one for each shard, and the cluster has %d in service: add datanodes or choose a narrower policy",
			coding.Name(), coding.Shards(), len(k.serving))
	}
	return nil
}

func (k *Keeper) convert(s *survey) result {
	wanted := k.wantedForm(s)
	switch {
	case sameCoding(wanted.coding, s.stored.coding) || wanted.coding != nil && wanted.Copies > len(k.serving):
		return impossible
	case s.stored.coding != nil:
		return k.decode(s)
	}
	if done, ok := k.encoded[s.block.ID]; ok {
		if !sameCoding(done.edit.Coding, wanted.coding) || s.count(wanted, proven) < wanted.Copies {
			return impossible
		}
		return k.logCoding(done.edit)
	}
	return k.encode(s, wanted)
}

// logCoding proposes a change of form. The log may refuse, as during an upgrade,
// so the block rests until it has changed, or for longer after each try.
func (k *Keeper) logCoding(edit *rpc.CodeBlock) result {
	k.rest(edit.Block)
	k.proposal.codings = append(k.proposal.codings, edit)
	return proposed
}

func (k *Keeper) decode(s *survey) result {
	if s.count(s.whole, proven) >= k.attainable(s) {
		return k.logCoding(&rpc.CodeBlock{Block: s.block.ID})
	}
	lacking := s.whole.Copies - s.count(s.whole, settled)
	if s.count(s.whole, readable) == 0 {
		lacking = min(lacking, 1) // decode once, then copy
	}
	return k.addCopies(s, s.whole, shortfall{lacking, settled}, toConvert)
}

// encode has a holder of a replica write the shards. Those of earlier attempts
// must be gone first, and this one's are not deleted while it lasts.
func (k *Keeper) encode(s *survey, wanted form) result {
	var sources []*holding
	for i := range s.holdings {
		h := &s.holdings[i]
		if h.Shard != 0 && h.has(reachable) {
			return impossible
		}
		if h.is(s.whole, proven) {
			sources = append(sources, h)
		}
	}
	targets := k.pickShardTargets(s, wanted)
	if len(sources) == 0 || targets == nil {
		return impossible
	}
	slices.SortFunc(sources, func(a, b *holding) int {
		return cmp.Or(rank(k.now.Before(a.node.shunUntil))-rank(k.now.Before(b.node.shunUntil)), cmp.Compare(a.node.inbound, b.node.inbound))
	})
	worker, window := sources[0].node, k.windowFor(toConvert)
	if worker.inbound >= window || slices.ContainsFunc(targets, func(n *node) bool { return n.inbound >= window }) {
		return delayed
	}
	if k.needsSeal(s) {
		return proposed
	}
	t := k.assign(worker, s, &rpc.Task{
		Sources: sourceMessages(sources[:min(len(sources), maxWholeSources)]),
		Coding:  wanted.coding,
		Work:    &rpc.Task_Encode{Encode: &rpc.Encode{Targets: infos(targets)}},
	})
	t.encodes, t.bytes = wanted.coding, int64(wanted.length)*int64(wanted.Copies)
	t.charge(&worker.inbound, k.costOf(s.block.Length))
	for _, target := range targets {
		t.charge(&target.inbound, int64(wanted.length))
		t.charge(&target.arriving, int64(wanted.length))
	}
	return started
}

// pickShardTargets chooses a node for each shard, or returns nil.
func (k *Keeper) pickShardTargets(s *survey, wanted form) (targets []*node) {
	k.set.Reset(k.topology, wanted.Shape)
	k.excludeHolders(s, func(h *holding) bool { return h.Shard != 0 })
	for range wanted.Copies {
		target, ok := k.pickTarget(&k.set, wanted, toConvert, nil)
		if !ok {
			return nil
		}
		targets = append(targets, target)
		k.set.Add(target.rack)
		k.exclude(target)
	}
	return targets
}

func (k *Keeper) noteEncoded(t *task, crcs []uint32) error {
	if len(crcs) != t.encodes.Shards() {
		return rpc.Errorf(rpc.Code_INVALID, "%s came back with %d checksums", t.encodes.Name(), len(crcs))
	}
	edit := &rpc.CodeBlock{Block: t.block, Coding: t.encodes, ShardCrcs: crcs}
	k.encoded[t.block] = encoding{edit, k.remind(t.block, k.reportDelay())}
	return nil
}

// expireEncoding forgets an encoding that was logged or overtaken, or some of
// whose shards have not turned up.
func (k *Keeper) expireEncoding(s *survey) {
	done, ok := k.encoded[s.block.ID]
	if !ok {
		return
	}
	k.inspect(s)
	if s.fate != namespace.Live || s.block.Coding != nil || !sameCoding(s.block.WantCoding, done.edit.Coding) {
		delete(k.encoded, s.block.ID)
	} else if wanted := coded(&s.block, done.edit.Coding); !k.now.Before(done.until) && s.count(wanted, proven) < wanted.Copies {
		delete(k.encoded, s.block.ID)
	}
}
