package repair

import (
	"container/heap"
	"time"
)

// timers says when blocks must be examined again, because something about them may have
// expired. A timer cannot be cancelled: examining a block once too often does no harm.
type timers struct {
	env  *env
	heap timerHeap
}

// set has a block examined after a delay, and returns when that is.
func (t *timers) set(block uint64, delay time.Duration) time.Time {
	due := t.env.now.Add(delay)
	heap.Push(&t.heap, timer{due.Sub(t.env.started), block})
	return due
}

func (t *timers) anyDue() bool {
	return len(t.heap) > 0 && t.heap[0].due <= t.env.now.Sub(t.env.started)
}

// pop removes the earliest timer, and returns its block.
func (t *timers) pop() uint64 { return heap.Pop(&t.heap).(timer).block }

type timer struct {
	due   time.Duration // since the Keeper started
	block uint64
}

// timerHeap implements heap.Interface, with the earliest timer first.
type timerHeap []timer

func (h timerHeap) Len() int           { return len(h) }
func (h timerHeap) Less(i, j int) bool { return h[i].due < h[j].due }
func (h timerHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *timerHeap) Push(item any)     { *h = append(*h, item.(timer)) }

func (h *timerHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
