package repair

import (
	"sync"
	"sync/atomic"
)

const (
	// share is the most work that is done in one hold of the lock. Looking at a block costs
	// one, and one more for each of its replicas.
	share = 2048
	// leastShare is done even if a client is waiting, so that clients cannot stop repair.
	leastShare = share / 16
)

// lock keeps clients from waiting behind background work. A plain mutex fails at that twice.
// A client would queue behind every datanode that is reporting. And a goroutine that unlocks
// only to lock again keeps a sync.Mutex for a millisecond, which is then the cost of each
// request on a client's stream.
type lock struct {
	held       sync.Mutex
	next       sync.Mutex // belongs to whoever gets held next
	background sync.Mutex // lets one background worker at a time compete
	clients    atomic.Int32
}

// Lock is for a caller whom a client may be waiting for.
func (l *lock) Lock() {
	l.clients.Add(1)
	l.takeTurn()
	l.clients.Add(-1)
}

// Unlock undoes Lock.
func (l *lock) Unlock() { l.held.Unlock() }

func (l *lock) lockInBackground() {
	l.background.Lock()
	l.takeTurn()
}

func (l *lock) unlockInBackground() {
	l.held.Unlock()
	l.background.Unlock()
}

func (l *lock) takeTurn() {
	l.next.Lock()
	l.held.Lock()
	l.next.Unlock()
}

// allowance returns how much work a background worker may do before it unlocks.
func (l *lock) allowance() int {
	if l.clients.Load() > 0 {
		return leastShare
	}
	return share
}

func (l *lock) enough(work int) bool { return work >= l.allowance() }
