package namespace

import (
	"dfs/rpc"
)

// Apply makes the edit at an index of the log. The caller may keep and change the reply.
func (s *State) Apply(index uint64, edit *rpc.Edit) *rpc.Reply {
	s.steady = max(s.steady, edit.GetSteadyTime())
	t := s.beginEdit(edit.GetTime())
	t.reply = &rpc.Reply{}
	t.finishReply(edit.GetClient().GetRequest(), t.apply(edit))
	t.flush()
	s.index = index
	return t.reply
}

// Query answers a request that is not a change.
func (s *State) Query(request *rpc.Request) *rpc.Reply { return s.QueryThen(request, nil) }

// QueryThen is Query, but first passes the reply to then, if that is not nil. The viewer is valid only during that call.
func (s *State) QueryThen(request *rpc.Request, then func(*rpc.Reply, Viewer)) *rpc.Reply {
	t := s.beginQuery()
	defer s.readers.Put(t)
	t.caller, t.reply = callerOf(request), &rpc.Reply{}
	t.finishReply(request, t.query(request))
	if then != nil {
		then(t.reply, Viewer{t})
	}
	return t.reply
}

// finishReply completes the reply. A reply that has an error has nothing else.
func (t *txn) finishReply(request *rpc.Request, err *rpc.Error) {
	if err != nil {
		t.reply = &rpc.Reply{Error: err}
	}
	t.reply.Id = request.GetId()
}

func errNoCluster() *rpc.Error {
	return rpc.Errorf(rpc.Code_UNAVAILABLE, "the cluster has not been created yet")
}

func errUnknownRequest() *rpc.Error {
	return rpc.Errorf(rpc.Code_UNSUPPORTED, "this namenode does not know the request: upgrade it")
}

func (t *txn) apply(edit *rpc.Edit) *rpc.Error {
	if t.epoch == 0 && edit.GetNewEpoch() == nil {
		return errNoCluster()
	}
	switch op := edit.GetOp().(type) {
	case *rpc.Edit_Client:
		return t.applyOnce(op.Client)
	case *rpc.Edit_NewEpoch:
		return t.newEpoch(op.NewEpoch)
	case *rpc.Edit_RaiseLevel:
		return t.raiseLevel(op.RaiseLevel)
	case *rpc.Edit_Configure:
		t.configure(op.Configure)
	case *rpc.Edit_CodeBlock:
		return t.blocks.setCoding(op.CodeBlock)
	case *rpc.Edit_PutRecord:
		return t.registry.put(op.PutRecord)
	case *rpc.Edit_AcceptRestore:
		return t.acceptRestore(op.AcceptRestore)
	case *rpc.Edit_ExpireSession:
		t.sessions.end(op.ExpireSession.GetSession())
	case *rpc.Edit_Maintenance:
		t.maintain()
	case *rpc.Edit_SealBlocks:
		t.blocks.seal(op.SealBlocks.GetBlocks())
	case *rpc.Edit_KeepBlocks:
		t.keepBlocks = op.KeepBlocks.GetKeep()
	case *rpc.Edit_TrackCandidates:
		return t.trackCandidates()
	case *rpc.Edit_SettleCandidates:
		return t.settleCandidates(op.SettleCandidates)
	case *rpc.Edit_OpenCopies:
		return t.openCopies(op.OpenCopies)
	case *rpc.Edit_SealCopies:
		return t.sealCopies(op.SealCopies)
	case *rpc.Edit_MoveExtents:
		return t.moveExtents(op.MoveExtents)
	case *rpc.Edit_EndCompaction:
		t.endCompaction(op.EndCompaction.GetInode())
	default:
		return errUnknownRequest()
	}
	return nil
}

func (t *txn) query(request *rpc.Request) *rpc.Error {
	switch {
	case t.epoch == 0:
		return errNoCluster()
	case request.IsChange():
		return errUnknownRequest()
	}
	return t.serve(request)
}

// change applies a request of a live session.
func (t *txn) change(request *rpc.Request) *rpc.Error {
	if !request.IsChange() {
		return errUnknownRequest()
	}
	return t.serve(request)
}
