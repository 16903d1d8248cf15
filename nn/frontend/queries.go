package frontend

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"syscall"

	"dfs/nn/delegation"
	"dfs/nn/namespace"
	"dfs/nn/replicated"
	"dfs/rpc"
)

// query answers a request that changes nothing, and says what the reply must wait for. Only
// requests that depend on more than the namespace need a case here. The namespace answers all others.
// The reply is nil if it will be sent later.
func (c *connection) query(request *rpc.Request) (reply *rpc.Reply, wait delegation.Wait) {
	switch op := request.Op.(type) {
	case nil:
		return &rpc.Reply{Error: rpc.Errorf(rpc.Code_UNSUPPORTED, "the namenode does not know this request: upgrade it")}, wait
	case *rpc.Request_ReportCorrupt:
		c.Blocks.Suspect(op.ReportCorrupt)
		return &rpc.Reply{}, wait
	case *rpc.Request_ReportPrograms:
		c.Activity.CountPrograms(c.client, op.ReportPrograms)
		return &rpc.Reply{}, wait
	case *rpc.Request_AwaitRecalls:
		return &rpc.Reply{}, c.holder.AllUnsettled()
	case *rpc.Request_AwaitTurn:
		if refusal := c.awaitTurn(request); refusal != nil {
			return &rpc.Reply{Error: refusal}, wait
		}
		return nil, wait
	case *rpc.Request_TestLock:
		reply, wait = c.queryNamespace(request)
		if reply.Lock.GetScope() == rpc.Lock_CACHED {
			c.holders.askForLocks(op.TestLock.Ref.GetInode())
		}
		return reply, wait
	case *rpc.Request_StatFs:
		reply, wait = c.queryNamespace(request)
		return c.withSpace(reply), wait
	case *rpc.Request_GetXattr:
		switch string(op.GetXattr.GetName()) {
		case rpc.ReplicasXattr:
			return c.fileXattr(request, c.fewestReplicas)
		case rpc.BlocksXattr:
			return c.fileXattr(request, c.listBlocks)
		}
	}
	return c.queryNamespace(request)
}

func (c *connection) queryNamespace(request *rpc.Request) (reply *rpc.Reply, wait delegation.Wait) {
	reply = c.State.QueryThen(request, func(reply *rpc.Reply, view namespace.Viewer) {
		if !c.hasTermEnded() {
			wait = c.holder.Queried(request, reply, view)
		}
	})
	return reply, wait
}

// maxFiles is the limit on files that df shows, because there is no real one. It fits 32-bit programs.
const maxFiles = math.MaxInt32

// withSpace turns the namespace's reply to a StatFS, which has only quotas, into the client's.
func (f *Frontend) withSpace(reply *rpc.Reply) *rpc.Reply {
	if reply.Error != nil {
		return reply
	}
	space, quota := f.Blocks.Space(), reply.Space
	live, _ := f.State.Usage()
	space.TotalFiles, space.FreeFiles = maxFiles, maxFiles-min(live.Files+live.Directories, maxFiles)
	var room *uint64
	if quota.GetTotalBytes() > 0 {
		room = &quota.FreeBytes
		space.TotalBytes, space.FreeBytes = quota.TotalBytes, min(quota.FreeBytes, space.FreeBytes)
	}
	if quota.GetTotalFiles() > 0 {
		space.TotalFiles, space.FreeFiles = quota.TotalFiles, quota.FreeFiles
	}
	return &rpc.Reply{Space: space, QuotaRoom: room}
}

// fileXattr answers for an attribute that only regular files have.
func (c *connection) fileXattr(request *rpc.Request, value func(*rpc.Attr) ([]byte, *rpc.Error)) (*rpc.Reply, delegation.Wait) {
	open := &rpc.Open{Ref: request.GetGetXattr().Ref, Access: replicated.ReadAccess}
	reply, wait := c.queryNamespace(&rpc.Request{Caller: request.Caller, Op: &rpc.Request_Open{Open: open}})
	if reply.Error != nil {
		return reply, wait
	}
	if reply.Attr.Mode&syscall.S_IFMT != syscall.S_IFREG {
		return &rpc.Reply{Error: rpc.Errorf(rpc.Code_NO_XATTR, "only a regular file has %s", request.GetGetXattr().Name)}, wait
	}
	text, err := value(reply.Attr)
	return &rpc.Reply{Value: text, Error: err}, wait
}

// fewestReplicas returns the least number of live replicas among a file's blocks. For a file
// without blocks, it returns the file's replication.
func (f *Frontend) fewestReplicas(file *rpc.Attr) ([]byte, *rpc.Error) {
	fewest := math.MaxInt
	for extent := range f.State.Extents(file) {
		fewest = min(fewest, f.Blocks.Judge(extent.Block).Live)
	}
	if fewest == math.MaxInt {
		fewest = int(file.Replication)
	}
	return strconv.AppendInt(nil, int64(fewest), 10), nil
}

// maxXattr is Linux's XATTR_SIZE_MAX.
const maxXattr = 64 << 10

func (f *Frontend) listBlocks(file *rpc.Attr) ([]byte, *rpc.Error) {
	var lines []byte
	for extent := range f.State.Extents(file) {
		var holders []string
		for _, holder := range f.Blocks.Judge(extent.Block).Holders {
			holders = append(holders, holder.Node.Path())
		}
		lines = fmt.Appendf(lines, "%d %d %s\n", extent.Offset, extent.Length, strings.Join(holders, ","))
		if len(lines) > maxXattr {
			return nil, rpc.Errorf(rpc.Code_TOO_BIG, "the file has too many blocks for an xattr: dfs fsck lists them")
		}
	}
	return lines, nil
}
