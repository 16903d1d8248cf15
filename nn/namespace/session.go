package namespace

import (
	"iter"
	"slices"

	"dfs/rpc"
)

const (
	maxSessions = 1 << 17
	// maxReplies is well above what a client that keeps to the protocol needs.
	maxReplies = 2 * rpc.MaxChanges
)

// session is a client that makes changes. The replies table keeps its replies from the request
// id floor on, so that a repeated request is not applied twice.
type session struct {
	principal string
	floor     uint64
	replies   uint32
}

func (s *session) code(c *codec) {
	c.text(&s.principal)
	number(c, &s.floor)
	number(c, &s.replies)
}

func sessionKey(id uint64) key { return newKey().u64(id) }

// Sessions yields the ids of the live sessions.
func (s *State) Sessions() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for k := range s.under(sessions, nil) {
			if id, _ := k.cutU64(); !yield(id) {
				return
			}
		}
	}
}

// Session returns the credential that started a live session.
func (s *State) Session(id uint64) (principal string, ok bool) {
	var found session
	data, ok := s.tables[sessions].Get(sessionKey(id))
	c := reader(data)
	found.code(&c)
	return found.principal, ok
}

func (s *State) isSessionLive(session uint64) bool {
	_, ok := s.tables[sessions].Get(sessionKey(session))
	return ok
}

// sessionStore starts and ends sessions. It also lists what each session has on inodes, so that
// all of that can be released when the session ends.
type sessionStore struct {
	*env
	jobs *jobQueue
}

// raiseFloor drops the replies that the client has acknowledged.
func (ss *sessionStore) raiseFloor(s *session, floor uint64) {
	if floor <= s.floor {
		return
	}
	s.floor = floor
	acknowledged := make([]uint64, 0, 16)
	for k := range ss.under(replies, sessionKey(ss.session)) {
		id, _ := k.cutID()
		if id >= floor {
			break
		}
		acknowledged = append(acknowledged, id)
	}
	for _, id := range acknowledged {
		ss.tables[replies].Delete(sessionKey(ss.session).id(id))
		s.replies--
	}
}

func (ss *sessionStore) start(principal string, live bool, replaces uint64) *rpc.Error {
	switch {
	case live:
	case ss.session == 0 || ss.jobs.has(sessionJob, ss.session):
		return rpc.Errorf(rpc.Code_EXISTS, "session id %x cannot be used: try again", ss.session)
	case len(principal) > maxPrincipal:
		return rpc.Errorf(rpc.Code_NAME_TOO_LONG, "the credential's name is longer than %d bytes", maxPrincipal)
	case ss.tables[sessions].Len() >= maxSessions:
		return rpc.Errorf(rpc.Code_UNAVAILABLE, "the cluster has %d writing clients, the most allowed", maxSessions)
	default:
		if owner, ok := ss.Session(replaces); ok && owner == principal {
			ss.end(replaces)
		}
		ss.setRow(sessions, sessionKey(ss.session), &session{principal: principal})
	}
	ss.reply.Session = ss.session
	return nil
}

const maxPrincipal = 4096

// end takes effect at once. A job releases the session's leases and locks later, but from now
// on they block nobody.
func (ss *sessionStore) end(id uint64) {
	if ss.tables[sessions].Delete(sessionKey(id)) {
		ss.jobs.start(sessionJob, id, 0)
	}
}

func (ss *sessionStore) endAll() {
	for _, id := range slices.Collect(ss.Sessions()) {
		ss.end(id)
	}
}
