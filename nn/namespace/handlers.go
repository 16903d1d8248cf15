package namespace

import (
	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

// handlers has the method that serves each kind of request. The server answers ReportCorrupt
// itself, and applyOnce handles StartSession and EndSession.
var handlers = map[*rpc.Operation]func(*txn, proto.Message) *rpc.Error{}

// handle makes a method the handler of the request that it takes. A new request needs one new
// file in this package, which has the method and calls handle from init. The method checks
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
	return handler(t, request.Message())
}
