package namespace

import (
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	"dfs/nn/btree"
	"dfs/rpc"
)

const (
	maxSessions = 1 << 17
	// maxReplies is well above what a client that keeps to the protocol needs.
	maxReplies = 2 * rpc.MaxChanges
)

// session is a client that makes changes. The replies table has what it was told
// for each request from floor on.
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

// Session returns who started a live session.
func (s *State) Session(id uint64) (principal string, ok bool) {
	var found session
	data, ok := s.tables[sessions].Get(sessionKey(id))
	c := reader(data)
	found.code(&c)
	return found.principal, ok
}

func (s *State) isLive(session uint64) bool {
	_, ok := s.tables[sessions].Get(sessionKey(session))
	return ok
}

// applyOnce applies a client's request, or repeats the reply that it had before.
func (t *txn) applyOnce(edit *rpc.ClientEdit) *rpc.Error {
	request := edit.GetRequest()
	t.session, t.caller = edit.GetSession(), callerOf(request)
	var s session
	live := t.get(sessions, sessionKey(t.session), &s)
	switch {
	case live && s.principal != edit.Principal:
		return rpc.Errorf(rpc.Code_ACCESS_DENIED, "the session was started with another credential")
	case request.GetStartSession() != nil:
		return t.startSession(edit.Principal, live, request.GetStartSession().Replaces)
	case request.GetEndSession() != nil:
		t.endSession(t.session)
		return nil
	case !live:
		return rpc.Errorf(rpc.Code_SESSION_EXPIRED, "the client was silent for too long, and lost its leases and locks")
	}
	t.raiseFloor(&s, edit.Floor)
	err := t.answer(&s, request)
	t.set(sessions, sessionKey(t.session), &s)
	return err
}

func (t *txn) answer(s *session, request *rpc.Request) *rpc.Error {
	k := sessionKey(t.session).id(request.GetId())
	if kept, ok := t.tables[replies].Get(k); ok {
		err := proto.Unmarshal(kept, t.reply)
		t.withdrawLapsedRights()
		return rpc.AsError(err)
	}
	if request.GetId() < s.floor {
		return rpc.Errorf(rpc.Code_INVALID, "request %d was answered and acknowledged before", request.GetId())
	}
	if s.replies >= maxReplies {
		return rpc.Errorf(rpc.Code_TOO_BIG, "the client has not acknowledged its last %d replies", maxReplies)
	}
	t.conclude(request, t.change(request))
	// Marshalling fails only on a string that is not UTF-8, and Errorf makes none.
	t.encoder.data, _ = proto.MarshalOptions{}.MarshalAppend(t.encoder.data[:0], t.reply)
	if len(t.encoder.data) > btree.MaxValue {
		// No reply should be so large, but Set would panic, and again at every replay.
		t.conclude(request, rpc.Errorf(rpc.Code_TOO_BIG, "the reply is too large to keep, so the change may or may not have been made"))
		t.encoder.data, _ = proto.Marshal(t.reply)
	}
	t.tables[replies].Set(k, t.encoder.data)
	s.replies++
	return nil
}

// withdrawLapsedRights takes from a repeated reply what the caller is no longer
// entitled to. The server signs new block tokens for it, however old it is.
func (t *txn) withdrawLapsedRights() {
	attr, layout, granted := t.reply.Attr, t.reply.Layout, t.reply.Grant
	if len(layout.GetLocations()) == 0 && granted == nil {
		return
	}
	l := t.leaseOf(attr.GetInode())
	leased := l != nil && l.session == t.session
	isGranted := func(g grant) bool { return g.open && g.block == granted.Block && g.start == granted.Offset }
	if granted != nil && (!leased || !slices.ContainsFunc(l.grants, isGranted)) {
		granted.Refusal = rpc.Errorf(rpc.Code_STALE, "block %x is no longer open for this client", granted.Block)
	}
	readable := false
	if file := t.view(attr.GetInode(), attr.GetSnapshot()); file != nil {
		_, reachable := t.reach(file)
		readable = (reachable || leased) && t.mayReadBytes(file)
	}
	if layout != nil && !readable {
		layout.Locations = nil
	}
}

func (t *txn) raiseFloor(s *session, floor uint64) {
	if floor <= s.floor {
		return
	}
	s.floor = floor
	acknowledged := make([]uint64, 0, 16)
	for k := range t.under(replies, sessionKey(t.session)) {
		id, _ := k.cutID()
		if id >= floor {
			break
		}
		acknowledged = append(acknowledged, id)
	}
	for _, id := range acknowledged {
		t.tables[replies].Delete(sessionKey(t.session).id(id))
		s.replies--
	}
}

func (t *txn) startSession(principal string, live bool, replaces uint64) *rpc.Error {
	switch {
	case live:
	case t.session == 0 || t.hasJob(sessionJob, t.session):
		return rpc.Errorf(rpc.Code_EXISTS, "session id %x cannot be used: try again", t.session)
	case len(principal) > maxPrincipal:
		return rpc.Errorf(rpc.Code_NAME_TOO_LONG, "the credential's name is longer than %d bytes", maxPrincipal)
	case t.tables[sessions].Len() >= maxSessions:
		return rpc.Errorf(rpc.Code_UNAVAILABLE, "the cluster has %d writing clients, the most allowed", maxSessions)
	default:
		if owner, ok := t.Session(replaces); ok && owner == principal {
			t.endSession(replaces)
		}
		t.set(sessions, sessionKey(t.session), &session{principal: principal})
	}
	t.reply.Session = t.session
	return nil
}

const maxPrincipal = 4096

// endSession takes effect at once: claims that its job has yet to drop are in nobody's way.
func (t *txn) endSession(id uint64) {
	if t.tables[sessions].Delete(sessionKey(id)) {
		t.startJob(sessionJob, id, 0)
	}
}

func (t *txn) endAllSessions() {
	for _, id := range slices.Collect(t.Sessions()) {
		t.endSession(id)
	}
}

// claimKind is something that a session has on an inode, and loses when it ends.
type claimKind uint8

const (
	leaseClaim claimKind = iota
	lockClaim
	holdClaim
)

func claimKey(session uint64, kind claimKind, on moment) key {
	return sessionKey(session).id(uint64(kind)).id(on.inode).id(uint64(on.snapshot))
}

func (t *txn) claim(kind claimKind, on moment) {
	t.tables[claims].Set(claimKey(t.session, kind, on), nil)
}

func (t *txn) unclaim(session uint64, kind claimKind, on moment) {
	t.tables[claims].Delete(claimKey(session, kind, on))
}

// clearSession is the job that drops the claims and replies of an ended session.
func (t *txn) clearSession(id uint64) (done bool) {
	for t.spend() {
		if k, _, ok := t.first(claims, sessionKey(id)); ok {
			t.dropClaim(id, k)
		} else if k, _, ok := t.first(replies, sessionKey(id)); ok {
			t.tables[replies].Delete(append(sessionKey(id), k...))
		} else {
			return true
		}
	}
	return false
}

func (t *txn) dropClaim(session uint64, k key) {
	kind, k := k.cutID()
	inode, k := k.cutID()
	snapshot, _ := k.cutID()
	switch claimKind(kind) {
	case leaseClaim:
		t.endLease(inode)
	case lockClaim:
		t.dropLocks(session, moment{inode, uint32(snapshot)})
	case holdClaim:
		t.letGo(session, inode)
	}
}
