package repair

import (
	"math"

	"dfs/nn/blockmap"
)

// class is a block's condition, for counting.
type class uint8

const (
	unexamined class = iota // or freed
	unknown                 // its id is from no epoch of the edit log
	unreported              // unreadable, and too few of its copies have ever been reported
	missing                 // unreadable, because its copies are unreachable or corrupt
	underReplicated
	overReplicated
	irregular // has enough copies, but needs work, or has some that are extra or not safe
	fine
)

// marks is the byte that the block map keeps for each block: its class, its priority
// in the work queue, and two flags.
type marks uint8

const (
	classMask     marks = 7
	priorityShift       = 3
	priorityMask  marks = 7 << priorityShift
	misplaced     marks = 1 << 6
	converting    marks = 1 << 7
)

func (m marks) class() class       { return class(m & classMask) }
func (m marks) priority() priority { return priority(m & priorityMask >> priorityShift) }

func (m marks) withPriority(p priority) marks { return m&^priorityMask | marks(p)<<priorityShift }

// isFine says that the block needs nothing until one of its nodes changes.
func (m marks) isFine() bool { return m.withPriority(unqueued) == marks(fine) }

func setPriority(entry *blockmap.Entry, p priority) {
	entry.Marks = uint8(marks(entry.Marks).withPriority(p))
}

// blockCounts counts the blocks by their marks.
type blockCounts struct {
	byClass                                [fine + 1]uint64
	misplaced, converting, unknownReplicas uint64
}

// countBlocks takes constant time, because the block map counts each value of the marks.
func countBlocks(replicas *replicaMap) (c blockCounts) {
	for value := range math.MaxUint8 + 1 {
		m, count := marks(value), replicas.Marked(uint8(value))
		c.byClass[m.class()] += uint64(count.Blocks)
		if m.class() == unknown {
			c.unknownReplicas += uint64(count.Replicas)
		}
		if m&misplaced != 0 {
			c.misplaced += uint64(count.Blocks)
		}
		if m&converting != 0 {
			c.converting += uint64(count.Blocks)
		}
	}
	return c
}

func (c *blockCounts) unreadable() uint64 { return c.byClass[missing] + c.byClass[unreported] }

// reported counts the live blocks of which enough copies have been reported.
func (c *blockCounts) reported() (blocks uint64) {
	for _, count := range c.byClass[missing:] {
		blocks += count
	}
	return blocks
}
