package frontend

import (
	"cmp"
	"slices"

	"dfs/rpc"
)

// exactTokenLevel is the first feature level at which every datanode takes exact tokens, and can decode for a client.
const exactTokenLevel rpc.Level = 2

// readPermit returns what a reader may do with one extent of a layout. It may read any shard only
// of a coded block that the layout names whole. The rest of another may have been cut away.
func readPermit(layout *rpc.Layout, i int, level rpc.Level) rpc.Permit {
	extent, location := layout.Extents[i], layout.Locations[i]
	permit := rpc.Permit{Block: extent.Block, Start: extent.BlockOffset, End: extent.BlockOffset + extent.Length}
	coded := location.Coding.GetData() > 0
	permit.Exact = level >= exactTokenLevel && (!coded || !namesWholeBlock(layout, extent.Block, location.BlockLength))
	if permit.Exact && coded {
		permit.Coding, permit.BlockLength = location.Coding, location.BlockLength
	}
	return permit
}

func namesWholeBlock(layout *rpc.Layout, block, length uint64) bool {
	parts := slices.DeleteFunc(slices.Clone(layout.Extents), func(e *rpc.Extent) bool { return e.Block != block })
	slices.SortFunc(parts, func(a, b *rpc.Extent) int { return cmp.Compare(a.BlockOffset, b.BlockOffset) })
	var covered uint64
	for _, part := range parts {
		if part.BlockOffset <= covered {
			covered = max(covered, part.BlockOffset+part.Length)
		}
	}
	return covered >= length
}
