package fuseops

import (
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// retryTable recognises the retry of an open. If the kernel's cache was stale, an open
// gets ESTALE, and the kernel looks the whole path up again and retries. It retries
// only once, so the retry must never get ESTALE.
//
// The retry may never come, if the name has gone or is now forbidden. The thread's
// next open must not be taken for it, so the table follows the thread's look-ups.
type retryTable struct {
	walks  *expiringCache[uint32, walk] // by thread
	unseen *unseenOpens
}

// walk is how far a thread that got ESTALE has come in looking its path up again.
type walk struct {
	node uint64 // the node that its retry would name
	// last is the path's last name, once reached. The kernel looks it up at most
	// twice: to check what it has cached, and then afresh.
	last    name
	lookups int
}

func newRetryTable() *retryTable {
	return &retryTable{newExpiringCache[uint32, walk](time.Hour), newUnseenOpens()}
}

// requestRetry returns ESTALE, and expects the thread to retry.
func (t *retryTable) requestRetry(in *fuse.InHeader) fuse.Status {
	if !isUnseen(in.Caller) {
		t.walks.put(in.Pid, walk{node: in.NodeId})
	}
	return fuse.Status(syscall.ESTALE)
}

// lookedUp notes that a thread has looked a name up. The node is that of the name or, if
// the name is missing, of its directory. A path ends at a regular file or a missing name.
func (t *retryTable) lookedUp(thread uint32, found name, node uint64, endsPath bool) {
	w, left := t.walks.get(thread)
	if left == 0 {
		return
	}
	if w.lookups == 2 || w.lookups == 1 && found != w.last {
		t.walks.remove(thread) // this is a later system call
		return
	}
	w.node = node
	if endsPath {
		w.last = found
		w.lookups++
	} else {
		w.lookups = 0
	}
	t.walks.put(thread, w)
}

// takeRetry says whether an open or a create is a retry, and stops following its thread.
func (t *retryTable) takeRetry(in *fuse.InHeader) bool {
	w, left := t.walks.get(in.Pid)
	if left > 0 {
		t.walks.remove(in.Pid)
	}
	return w.node == in.NodeId
}
