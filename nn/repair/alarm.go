package repair

import (
	"container/heap"
	"time"
)

// alarm has a block examined again when something about it may have run out.
type alarm struct {
	due   time.Duration // since the Keeper started
	block uint64
}

// alarms is a heap, with the earliest first.
type alarms []alarm

func (a alarms) Len() int           { return len(a) }
func (a alarms) Less(i, j int) bool { return a[i].due < a[j].due }
func (a alarms) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *alarms) Push(item any)     { *a = append(*a, item.(alarm)) }

func (a *alarms) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

// remind has a block examined after a delay, and returns when.
func (k *Keeper) remind(block uint64, delay time.Duration) time.Time {
	due := k.now.Add(delay)
	heap.Push(&k.alarms, alarm{due.Sub(k.started), block})
	return due
}

func (k *Keeper) ringAlarms() (more bool) {
	for work := 0; len(k.alarms) > 0 && k.alarms[0].due <= k.now.Sub(k.started); {
		if k.mu.enough(work) {
			return true
		}
		work += k.reexamine(heap.Pop(&k.alarms).(alarm).block)
	}
	return false
}
