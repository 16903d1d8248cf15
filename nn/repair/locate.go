package repair

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"slices"

	"dfs/nn/namespace"
	"dfs/nn/placement"
	"dfs/rpc"
)

// maxLocated keeps a layout of the most replicated blocks within one message.
const maxLocated = 32

var orderSeed = maphash.MakeSeed()

// Locate returns where a block can be read, best first. Corrupt copies come last.
// If the good ones on live nodes are too few, it adds any that might serve.
func (k *Keeper) Locate(block uint64, reader *rpc.Place) []*rpc.Holder {
	k.mu.Lock()
	defer k.mu.Unlock()
	s := k.survey(block)
	if s.fate != namespace.Live {
		return nil
	}
	desperate := !s.canRead(readable)
	s.holdings = slices.DeleteFunc(s.holdings, func(h holding) bool {
		if desperate {
			return h.Shard != 0 && !s.stored.matches(&h)
		}
		return !s.isComplete(&h) || !h.has(staying) || h.node.liveness == dead
	})
	k.sortForReader(s, reader)
	holders := holderMessages(s.holdings[:min(len(s.holdings), maxLocated)])
	if desperate {
		// The reader may have seen a commit that Changed has not brought yet.
		for _, n := range k.promises[block].chain {
			if !slices.ContainsFunc(s.holdings, func(h holding) bool { return h.node == n }) {
				holders = append(holders, &rpc.Holder{Node: n.info, Stale: n.liveness != live})
			}
		}
	}
	return holders
}

// isComplete says that a copy is a whole replica, or a shard of the stored form.
func (s *survey) isComplete(h *holding) bool { return s.stored.matches(h) || s.whole.matches(h) }

// sortForReader puts sound copies first, and among them the nearest. One machine
// keeps to one replica of a block, which is then cached once, unless the block is hot.
func (k *Keeper) sortForReader(s *survey, reader *rpc.Place) {
	salt := s.block.ID ^ maphash.String(orderSeed, reader.GetMachine())
	if _, hot := k.hot[s.block.ID]; hot {
		salt = k.random.Uint64()
	}
	drawbacks := func(h *holding) int {
		delayed := h.node.worstPace != rpc.Disk_PROMPT
		return rank(!h.has(intact), !s.isComplete(h), !h.has(reachable), delayed, !h.has(staying), !h.has(serving), h.Shard != 0)
	}
	slices.SortFunc(s.holdings, func(a, b holding) int {
		if order := cmp.Or(drawbacks(&a)-drawbacks(&b), int(a.Shard)-int(b.Shard)); order != 0 {
			return order
		}
		return cmp.Or(
			placement.Distance(reader, a.node.info.Place)-placement.Distance(reader, b.node.info.Place),
			cmp.Compare(maphash.Comparable(orderSeed, salt+uint64(a.Holder)<<48), maphash.Comparable(orderSeed, salt+uint64(b.Holder)<<48)),
		)
	})
}

func holderMessages(holdings []holding) []*rpc.Holder {
	holders := make([]*rpc.Holder, len(holdings))
	for i, h := range holdings {
		holders[i] = &rpc.Holder{Node: h.node.info, Shard: uint32(h.Shard), Stale: !h.has(reachable)}
	}
	return holders
}

// Judgement is what fsck says of a block.
type Judgement struct {
	Verdict rpc.FileHealth_Verdict
	// Live and Wanted count replicas or, for a coded block, distinct shards.
	Live, Wanted int
	// Problem may be set for a healthy block too, as a warning.
	Problem string
	// Holders are the good copies on nodes that are not dead.
	Holders []*rpc.Holder
}

// Judge tells how safe a block is.
func (k *Keeper) Judge(block uint64) Judgement {
	k.mu.Lock()
	defer k.mu.Unlock()
	s := k.survey(block)
	if s.fate != namespace.Live {
		return Judgement{Verdict: rpc.FileHealth_UNREADABLE, Problem: "the block was deleted"}
	}
	// A leaving node's copy counts until it has been replaced.
	liveCopies := max(s.count(s.stored, readable|serving), min(s.count(s.stored, readable), s.stored.Copies))
	verdict, problem := k.verdict(s, liveCopies)

	superseded := func(h *holding) bool {
		_, _, each := s.stored.shards()
		return h.node.duty == rpc.Duty_DUTY_DECOMMISSION && s.countShard(s.stored, h.Shard, safe) >= each
	}
	var holdings []holding
	for _, h := range s.holdings {
		if h.is(s.stored, good) && h.node.liveness != dead && !superseded(&h) {
			holdings = append(holdings, h)
		}
	}
	slices.SortFunc(holdings, func(a, b holding) int {
		return cmp.Or(int(a.Shard)-int(b.Shard), cmp.Compare(a.node.name(), b.node.name()))
	})
	return Judgement{verdict, liveCopies, s.stored.Copies, problem, holderMessages(holdings)}
}

func (k *Keeper) verdict(s *survey, liveCopies int) (rpc.FileHealth_Verdict, string) {
	switch {
	case s.block.Length == 0:
	case !s.canRead(readable):
		return rpc.FileHealth_UNREADABLE, s.describeLoss(liveCopies)
	case liveCopies < s.stored.Copies:
		return rpc.FileHealth_AT_RISK, s.describeLoss(liveCopies)
	case slices.ContainsFunc(s.holdings, func(h holding) bool { return h.node.draining }):
		// Admins wait for fsck to pass before they pull a disk.
		return rpc.FileHealth_AT_RISK, "a copy may be on a removed disk that is still being drained"
	case (s.stored.coding != nil || k.isMisplaced(s)) && !k.racksOf(s, s.stored, readable).SurvivesRackLoss():
		return rpc.FileHealth_HEALTHY, "the loss of one rack would be fatal"
	}
	return rpc.FileHealth_HEALTHY, ""
}

func (s *survey) describeLoss(liveCopies int) string {
	text := fmt.Sprintf("%d of %d replicas are live", liveCopies, s.stored.Copies)
	if s.stored.coding != nil {
		text = fmt.Sprintf("%d of %d shards are live, and reading takes %d", liveCopies, s.stored.Copies, s.stored.Needed)
	}
	var corrupt, unreachable int
	for i := range s.holdings {
		if h := &s.holdings[i]; !h.has(intact) {
			corrupt++
		} else if s.stored.matches(h) && !h.has(reachable) {
			unreachable++
		}
	}
	if corrupt > 0 {
		text += fmt.Sprintf("; %d corrupt", corrupt)
	}
	if unreachable > 0 {
		text += fmt.Sprintf("; %d on unreachable datanodes", unreachable)
	}
	return text
}
