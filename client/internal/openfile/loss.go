package openfile

import "sync/atomic"

// loss knows whether bytes are gone that a descriptor's program takes for written. The bytes
// of a write that failed do not count, so a program can still read after ENOSPC.
type loss struct {
	// accepted is the last batch with bytes of a write that did not fail.
	accepted atomic.Uint64

	// Guarded by inode.mu.
	firstDropped uint64 // the first batch of the failure that dropped some of its bytes, or 0
	store        bool   // a page of its mapping could not be written back
}

// happened needs inode.mu.
func (l *loss) happened() bool {
	return l.store || l.firstDropped != 0 && l.accepted.Load() >= l.firstDropped
}
