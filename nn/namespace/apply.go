package namespace

import (
	"dfs/rpc"
)

// Apply makes the edit at an index of the log. The reply is the caller's own.
func (s *State) Apply(index uint64, edit *rpc.Edit) *rpc.Reply {
	s.steady = max(s.steady, edit.GetSteadyTime())
	t := s.beginEdit(edit.GetTime())
	t.reply = &rpc.Reply{}
	t.conclude(edit.GetClient().GetRequest(), t.apply(edit))
	t.flush()
	s.index = index
	return t.reply
}

// Query answers a request that is not a change.
func (s *State) Query(request *rpc.Request) *rpc.Reply {
	t := s.beginQuery()
	defer s.readers.Put(t)
	t.caller, t.reply = callerOf(request), &rpc.Reply{}
	t.conclude(request, t.query(request))
	return t.reply
}

// conclude completes the reply. One that has an error has nothing else.
func (t *txn) conclude(request *rpc.Request, err *rpc.Error) {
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
		return t.codeBlock(op.CodeBlock)
	case *rpc.Edit_PutRecord:
		return t.putRecord(op.PutRecord)
	case *rpc.Edit_AcceptRestore:
		return t.acceptRestore(op.AcceptRestore)
	case *rpc.Edit_ExpireSession:
		t.endSession(op.ExpireSession.GetSession())
	case *rpc.Edit_Chores:
		t.chores()
	case *rpc.Edit_SealBlocks:
		t.sealBlocks(op.SealBlocks.GetBlocks())
	case *rpc.Edit_KeepBlocks:
		t.keepBlocks = op.KeepBlocks.GetKeep()
	default:
		return errUnknownRequest()
	}
	return nil
}

// change applies a request of a live session.
func (t *txn) change(request *rpc.Request) *rpc.Error {
	switch op := request.GetOp().(type) {
	case *rpc.Request_Create:
		return t.create(op.Create)
	case *rpc.Request_Link:
		return t.link(op.Link)
	case *rpc.Request_Remove:
		return t.remove(op.Remove)
	case *rpc.Request_Rename:
		return t.rename(op.Rename)
	case *rpc.Request_SetAttr:
		return t.setAttr(op.SetAttr)
	case *rpc.Request_SetXattr:
		return t.setXattr(op.SetXattr)
	case *rpc.Request_Lease:
		return t.lease(op.Lease)
	case *rpc.Request_Commit:
		return t.commit(op.Commit)
	case *rpc.Request_Clear:
		return t.clear(op.Clear)
	case *rpc.Request_KeepContents:
		return t.keepContents(op.KeepContents)
	case *rpc.Request_Concat:
		return t.concat(op.Concat)
	case *rpc.Request_CreateReplacement:
		return t.createReplacement(op.CreateReplacement)
	case *rpc.Request_ReplaceContents:
		return t.replaceContents(op.ReplaceContents)
	case *rpc.Request_Clone:
		return t.clone(op.Clone)
	case *rpc.Request_LetGo:
		t.letGo(t.session, op.LetGo.GetInode())
		return nil
	case *rpc.Request_SetLock:
		return t.setLock(op.SetLock)
	case *rpc.Request_RestoreTrash:
		return t.restoreTrash(op.RestoreTrash)
	case *rpc.Request_CreateSnapshot:
		return t.createSnapshot(op.CreateSnapshot)
	case *rpc.Request_DeleteSnapshot:
		return t.deleteSnapshot(op.DeleteSnapshot)
	case *rpc.Request_RenameSnapshot:
		return t.renameSnapshot(op.RenameSnapshot)
	}
	return errUnknownRequest()
}

func (t *txn) query(request *rpc.Request) *rpc.Error {
	if t.epoch == 0 {
		return errNoCluster()
	}
	switch op := request.GetOp().(type) {
	case *rpc.Request_Stat:
		return t.stat(op.Stat)
	case *rpc.Request_Open:
		return t.open(op.Open)
	case *rpc.Request_List:
		return t.list(op.List)
	case *rpc.Request_GetXattr:
		return t.getXattr(op.GetXattr)
	case *rpc.Request_ListXattrs:
		return t.listXattrs(op.ListXattrs)
	case *rpc.Request_TestLock:
		return t.testLock(op.TestLock)
	case *rpc.Request_Summarize:
		return t.summarize(op.Summarize)
	case *rpc.Request_StatFs:
		return t.statFS(op.StatFs)
	case *rpc.Request_ListSnapshots:
		return t.listSnapshots(op.ListSnapshots)
	case *rpc.Request_Inspect:
		return t.inspect(op.Inspect)
	case *rpc.Request_Checksum:
		return t.checksum(op.Checksum)
	}
	return errUnknownRequest()
}
