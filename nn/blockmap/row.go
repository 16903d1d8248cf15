package blockmap

import (
	"cmp"
	"slices"
)

const rowReplicas = 3

// row holds replicas of one block that have the same length. A block has as many
// adjacent rows as its replicas need, or one without holders for its marks alone.
type row struct {
	length  uint32
	low     uint16              // of the block's id; the segment has the rest
	holders [rowReplicas]Holder // filled from the start
	tags    [rowReplicas]uint8  // shard and flags
	marks   uint8
}

func pack(rows []row, low uint16, entry Entry) []row {
	if len(entry.Replicas) == 0 && entry.Marks != 0 {
		return append(rows, row{low: low, marks: entry.Marks})
	}
	slices.SortStableFunc(entry.Replicas, func(a, b Replica) int { return cmp.Compare(a.Length, b.Length) })
	slot := rowReplicas
	for _, replica := range entry.Replicas {
		if slot == rowReplicas || rows[len(rows)-1].length != replica.Length {
			rows = append(rows, row{length: replica.Length, low: low, marks: entry.Marks})
			slot = 0
		}
		last := &rows[len(rows)-1]
		last.holders[slot] = replica.Holder
		last.tags[slot] = replica.Shard | uint8(replica.Flags)
		slot++
	}
	return rows
}

func unpack(rows []row, entry *Entry) {
	entry.Marks, entry.Replicas = 0, entry.Replicas[:0]
	for i := range rows {
		r := &rows[i]
		entry.Marks = r.marks
		for slot, holder := range r.holders {
			if holder == 0 {
				break
			}
			tag := r.tags[slot]
			entry.Replicas = append(entry.Replicas, Replica{r.length, holder, tag & MaxShard, Flags(tag &^ MaxShard)})
		}
	}
}
