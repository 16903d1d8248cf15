package session

import (
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

// A session file is one line. It is only a hint, so it is not synced, and one
// that cannot be read names no session.
const sessionFileFormat = "dfs session 1 %016x\n"

const noSessionFile = "after a crash, this client's files will be busy for lease_timeout"

// identity is the id that the namenode gave the session, and when that was last
// renewed. dispatcher.mu guards it, but id may be read without the lock.
type identity struct {
	id       atomic.Uint64 // 0 until a change needs one, and again after it expires
	previous uint64        // an id that nobody will renew; the next StartSession ends it
	renewed  time.Time
	file     *os.File // the session file, or nil
	logger   *slog.Logger
}

// loadIdentity reads the previous client's id from the session file, if there is a path.
// The file stays open: its path may later lead into this client's own mount, and to open
// it then would deadlock.
func loadIdentity(path string, logger *slog.Logger) *identity {
	i := &identity{logger: logger}
	if path == "" {
		return i
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		logger.Warn(noSessionFile, "error", err)
		return i
	}
	i.file = file
	_, _ = fmt.Fscanf(file, sessionFileFormat, &i.previous)
	return i
}

// assign takes a new id, and writes it to the session file before any change can use it.
func (i *identity) assign(id uint64) {
	i.id.Store(id)
	if i.file == nil {
		return
	}
	if _, err := i.file.WriteAt(fmt.Appendf(nil, sessionFileFormat, id), 0); err != nil {
		i.logger.Warn(noSessionFile, "error", err)
	}
}

// expire forgets an id, and says whether it was the current one.
func (i *identity) expire(id uint64) bool {
	if !i.id.CompareAndSwap(id, 0) {
		return false
	}
	i.previous = id
	return true
}

// noteRenewal records that the leader answered a call which started at the given time.
// The arrival of the reply would prove nothing: it may have waited in the socket while
// this process was stopped.
func (i *identity) noteRenewal(started time.Time) {
	if started.After(i.renewed) {
		i.renewed = started
	}
}

func (i *identity) close() { _ = i.file.Close() } // the file is only a hint
