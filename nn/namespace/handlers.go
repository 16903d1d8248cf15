package namespace

import (
	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

// handlers has the method that serves each kind of request. Package frontend answers
// ReportCorrupt, and applyOnce handles StartSession and EndSession.
var handlers = map[*rpc.Operation]func(*txn, proto.Message) *rpc.Error{}

// handle makes a method the handler of the request that it takes. Call it from init, in the
// method's file. rpc/operations.go says what else a new request needs. The method checks
// everything first, then makes its changes, and fills in txn.reply.
func handle[M proto.Message](method func(*txn, M) *rpc.Error) {
	handlers[rpc.OperationFor[M]()] = func(t *txn, message proto.Message) *rpc.Error { return method(t, message.(M)) }
}

// serve runs the handler of a query, or of a live session's change.
func (t *txn) serve(request *rpc.Request) *rpc.Error {
	handler := handlers[request.Operation()]
	if handler == nil {
		return errUnknownRequest()
	}
	if t.caller.isConfined() {
		return t.serveConfined(request, func() *rpc.Error { return handler(t, request.Message()) })
	}
	return handler(t, request.Message())
}
