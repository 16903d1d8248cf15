package client

import (
	"fmt"
	"os"
	"syscall"
)

// A session file is one line. It is only a hint, so it is not synced, and one
// that cannot be read names no session.
const sessionFormat = "dfs session 1 %016x\n"

const noSessionFile = "after a crash, this client's files will be busy for lease_timeout"

// recall reads the session file, and keeps it open. Its path may later lead into
// this client's own mount, where remember would wait for the lock that it holds.
func (s *session) recall() {
	if s.config.SessionFile == "" {
		return
	}
	var err error
	if s.file, err = os.OpenFile(s.config.SessionFile, os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600); err != nil {
		s.config.Logger.Warn(noSessionFile, "error", err)
		return
	}
	_, _ = fmt.Fscanf(s.file, sessionFormat, &s.previous)
}

// remember needs the session's lock, so that no change is sent before it is done.
func (s *session) remember() {
	if s.file == nil {
		return
	}
	if _, err := s.file.WriteAt(fmt.Appendf(nil, sessionFormat, s.id), 0); err != nil {
		s.config.Logger.Warn(noSessionFile, "error", err)
	}
}
