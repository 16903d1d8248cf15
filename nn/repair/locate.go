package repair

import (
	"cmp"
	"hash/maphash"
	"math/rand/v2"
	"slices"

	"dfs/nn/namespace"
	"dfs/nn/placement"
	"dfs/rpc"
)

// maxLocated keeps a layout of the most replicated blocks within one message.
const maxLocated = 32

var orderSeed = maphash.MakeSeed()

// locate implements Keeper.Locate. It removes and reorders the survey's copies.
func locate(s *survey, reader *rpc.Place, open *openChains, random *rand.Rand) []*rpc.Holder {
	if s.liveness != namespace.Live {
		return nil
	}
	lastResort := !s.canRead(readable)
	s.copies = slices.DeleteFunc(s.copies, func(c blockCopy) bool {
		if lastResort {
			return c.Shard != 0 && !s.stored.matches(&c)
		}
		return !s.isComplete(&c) || !c.has(staying) || c.node.liveness == dead
	})
	s.sortForReader(reader, random)
	holders := holderMessages(s.copies[:min(len(s.copies), maxLocated)])
	if lastResort {
		// The reader may have seen a commit that Changed has not brought yet.
		for _, n := range open.nodes(s.block.ID) {
			if !slices.ContainsFunc(s.copies, func(c blockCopy) bool { return c.node == n }) {
				holders = append(holders, &rpc.Holder{Node: n.info, Stale: n.liveness != live})
			}
		}
	}
	return holders
}

// isComplete says that a copy is a whole replica, or a shard of the stored form.
func (s *survey) isComplete(c *blockCopy) bool { return s.stored.matches(c) || s.whole.matches(c) }

// sortForReader puts sound copies first, and among them the nearest. Readers on one
// machine get the same order, so that the block is cached only once. For a hot block
// equal copies are in random order, to spread the load.
func (s *survey) sortForReader(reader *rpc.Place, random *rand.Rand) {
	salt := s.block.ID ^ maphash.String(orderSeed, reader.GetMachine())
	if s.hot {
		salt = random.Uint64()
	}
	drawbacks := func(c *blockCopy) int {
		return rank(!c.has(intact), !s.isComplete(c), !c.has(reachable), c.node.disks.delayed(), !c.has(staying), !c.has(serving), c.Shard != 0)
	}
	slices.SortFunc(s.copies, func(a, b blockCopy) int {
		if order := cmp.Or(drawbacks(&a)-drawbacks(&b), int(a.Shard)-int(b.Shard)); order != 0 {
			return order
		}
		return cmp.Or(
			placement.Distance(reader, a.node.info.Place)-placement.Distance(reader, b.node.info.Place),
			cmp.Compare(maphash.Comparable(orderSeed, salt+uint64(a.Holder)<<48), maphash.Comparable(orderSeed, salt+uint64(b.Holder)<<48)),
		)
	})
}

func holderMessages(copies []blockCopy) []*rpc.Holder {
	holders := make([]*rpc.Holder, len(copies))
	for i, c := range copies {
		holders[i] = &rpc.Holder{Node: c.node.info, Shard: uint32(c.Shard), Stale: !c.has(reachable)}
	}
	return holders
}
