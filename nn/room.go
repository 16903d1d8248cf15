package nn

import "dfs/rpc"

// bookRoom tells the holder of a lease how many bytes it may leave uncommitted.
// It must follow locate.
func (s *server) bookRoom(request *rpc.Request, reply *rpc.Reply, client *rpc.Place) {
	leases := reply.Grant != nil || request.GetLease() != nil || request.GetCommit() != nil || request.GetClear().GetLease()
	if leases && reply.Error == nil && reply.Attr != nil {
		reply.Room = new(s.keeper.Book(reply, request.GetCommit(), client))
	}
}
