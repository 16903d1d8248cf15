package client

import (
	"fmt"
	"os"
)

// A session file is one line. It is only a hint, so it is not synced, and one
// that cannot be read names no session.
const sessionFormat = "dfs session 1 %x\n"

func recall(path string) (session uint64) {
	line, _ := os.ReadFile(path)
	_, _ = fmt.Sscanf(string(line), sessionFormat, &session)
	return session
}

// remember needs the session's lock, so that no change is sent before it is done.
func (s *session) remember() {
	if s.config.SessionFile == "" {
		return
	}
	if err := os.WriteFile(s.config.SessionFile, fmt.Appendf(nil, sessionFormat, s.id), 0o600); err != nil {
		s.config.Logger.Warn("after a crash, this client's files will be busy for lease_timeout", "error", err)
	}
}
