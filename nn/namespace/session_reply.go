package namespace

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"dfs/nn/btree"
	"dfs/rpc"
)

// applyOnce applies a client's request, or repeats the reply that it had before.
func (t *txn) applyOnce(edit *rpc.ClientEdit) *rpc.Error {
	request := edit.GetRequest()
	t.session, t.caller = edit.GetSession(), callerOf(request)
	var s session
	live := t.getRow(sessions, sessionKey(t.session), &s)
	switch {
	case live && s.principal != edit.Principal:
		return rpc.Errorf(rpc.Code_ACCESS_DENIED, "the session was started with another credential")
	case request.GetStartSession() != nil:
		return t.sessions.start(edit.Principal, live, request.GetStartSession().Replaces)
	case request.GetEndSession() != nil:
		t.sessions.end(t.session)
		return nil
	case !live:
		return rpc.Errorf(rpc.Code_SESSION_EXPIRED, "the client was silent for too long, and lost its leases and locks")
	}
	t.sessions.raiseFloor(&s, edit.Floor)
	err := t.answer(&s, request)
	t.setRow(sessions, sessionKey(t.session), &s)
	return err
}

// answer returns the kept reply of a repeated request. It applies a new request, and keeps the reply.
func (t *txn) answer(s *session, request *rpc.Request) *rpc.Error {
	k := sessionKey(t.session).id(request.GetId())
	if kept, ok := t.tables[replies].Get(k); ok {
		t.footprint.ReadAll = true // what the first application read is no longer known
		err := proto.Unmarshal(kept, t.reply)
		t.dropExpiredRights()
		return rpc.AsError(err)
	}
	if request.GetId() < s.floor {
		return rpc.Errorf(rpc.Code_INVALID, "request %d was answered and acknowledged before", request.GetId())
	}
	if s.replies >= maxReplies {
		return rpc.Errorf(rpc.Code_TOO_BIG, "the client has not acknowledged its last %d replies", maxReplies)
	}
	t.finishReply(request, t.change(request))
	// Marshalling fails only on a string that is not UTF-8, and Errorf makes none.
	t.encoder.data, _ = proto.MarshalOptions{}.MarshalAppend(t.encoder.data[:0], t.reply)
	if len(t.encoder.data) > btree.MaxValue {
		// No reply should be so large. If one were, Set would panic, now and at every replay.
		t.finishReply(request, rpc.Errorf(rpc.Code_TOO_BIG, "the reply is too large to keep, so the change may or may not have been made"))
		t.encoder.data, _ = proto.Marshal(t.reply)
	}
	t.tables[replies].Set(k, t.encoder.data)
	s.replies++
	return nil
}

// dropExpiredRights takes out of a repeated reply the blocks that the caller may no longer use.
// The server signs new tokens for every block in a reply, however old the reply is.
func (t *txn) dropExpiredRights() {
	attr, layout, granted := t.reply.Attr, t.reply.Layout, t.reply.Grant
	if len(layout.GetLocations()) == 0 && granted == nil {
		return
	}
	l := t.leases.of(attr.GetInode())
	leased := l != nil && l.session == t.session
	isGranted := func(g grant) bool { return g.open && g.block == granted.Block && g.start == granted.Offset }
	if granted != nil && (!leased || !slices.ContainsFunc(l.grants, isGranted)) {
		granted.Refusal = rpc.Errorf(rpc.Code_STALE, "block %x is no longer open for this client", granted.Block)
	}
	readable := false
	if file := t.inodes.at(attr.GetInode(), attr.GetSnapshot()); file != nil {
		_, reachable := t.paths.checkReachable(file)
		readable = (reachable || leased) && t.mayReadBytes(file)
	}
	if layout != nil && !readable {
		layout.Locations = nil
	}
}

// Answered says whether a client's edit was applied before, and so will change nothing.
func (s *State) Answered(edit *rpc.ClientEdit) bool {
	_, ok := s.tables[replies].Get(sessionKey(edit.GetSession()).id(edit.GetRequest().GetId()))
	return ok
}
