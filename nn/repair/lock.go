package repair

import (
	"sync"
	"sync/atomic"
)

const (
	// fullBatch is the most work that is done in one hold of the lock. Looking at a
	// block costs one unit of work, and one more for each of its replicas.
	fullBatch = 2048
	// shortBatch is done even if a client is waiting, so that clients cannot stop repair.
	shortBatch = fullBatch / 16
)

// priorityLock is a mutex that keeps clients from waiting behind background work.
//
// A plain sync.Mutex fails at that in two ways. A client would queue behind every
// datanode that is reporting. And a goroutine that unlocks and at once locks again
// keeps a sync.Mutex for a millisecond, which each of a client's requests then waits.
type priorityLock struct {
	held       sync.Mutex   // the lock itself
	next       sync.Mutex   // held by the goroutine that gets the lock next
	background sync.Mutex   // lets only one background worker compete with the clients
	clients    atomic.Int32 // how many callers are waiting in Lock
}

// Lock is for a caller that a client may be waiting for.
func (l *priorityLock) Lock() {
	l.clients.Add(1)
	l.acquire()
	l.clients.Add(-1)
}

// Unlock undoes Lock.
func (l *priorityLock) Unlock() { l.held.Unlock() }

func (l *priorityLock) lockInBackground() {
	l.background.Lock()
	l.acquire()
}

func (l *priorityLock) unlockInBackground() {
	l.held.Unlock()
	l.background.Unlock()
}

func (l *priorityLock) acquire() {
	l.next.Lock()
	l.held.Lock()
	l.next.Unlock()
}

// batchSize returns how much work a background worker may do before it unlocks.
func (l *priorityLock) batchSize() int {
	if l.clients.Load() > 0 {
		return shortBatch
	}
	return fullBatch
}

// batchDone says that a background worker which has done this much work must unlock.
func (l *priorityLock) batchDone(work int) bool { return work >= l.batchSize() }
