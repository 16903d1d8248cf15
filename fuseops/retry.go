package fuseops

import (
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// retryTable tells an open from its retry. An open that the kernel made on old
// knowledge is answered ESTALE, and the kernel looks the whole path up again. It
// does so only once, so the retry must never get ESTALE.
//
// The retry may never come, if the name has gone or is now forbidden. The thread's
// next open must not be taken for it, so the table follows the thread's look-ups.
type retryTable struct {
	walks *recent[uint32, walk] // by thread
}

// walk is how far a refused thread has come.
type walk struct {
	node uint64 // that its retry would name
	// last is the path's last name, once reached. The kernel looks it up at most
	// twice: to check what it has cached, and then afresh.
	last    name
	lookups int
}

func newRetryTable() *retryTable { return &retryTable{newRecent[uint32, walk](time.Hour)} }

func (t *retryTable) refuse(in *fuse.InHeader) fuse.Status {
	t.walks.put(in.Pid, walk{node: in.NodeId})
	return fuse.Status(syscall.ESTALE)
}

// lookedUp notes that a name led a thread to a node: its own, or its directory's
// if it is missing. A path ends at a regular file or a missing name.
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

// take says whether an open or a create is a retry.
func (t *retryTable) take(in *fuse.InHeader) bool {
	w, left := t.walks.get(in.Pid)
	if left > 0 {
		t.walks.remove(in.Pid)
	}
	return w.node == in.NodeId
}
