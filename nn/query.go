package nn

import (
	"fmt"
	"iter"
	"math"
	"strconv"
	"strings"
	"syscall"

	"dfs/rpc"
)

// query answers a request that changes nothing. The namespace answers those that
// do not depend on where replicas are.
func (s *server) query(request *rpc.Request) *rpc.Reply {
	switch op := request.Op.(type) {
	case nil:
		return &rpc.Reply{Error: rpc.Errorf(rpc.Code_UNSUPPORTED, "the namenode does not know this request: upgrade it")}
	case *rpc.Request_ReportCorrupt:
		s.keeper.Suspect(op.ReportCorrupt)
		return &rpc.Reply{}
	case *rpc.Request_StatFs:
		return s.statFS(request)
	case *rpc.Request_GetXattr:
		switch string(op.GetXattr.GetName()) {
		case rpc.ReplicasXattr:
			return s.fileXattr(request, s.fewestReplicas)
		case rpc.BlocksXattr:
			return s.fileXattr(request, s.listBlocks)
		}
	}
	return s.state.query(request)
}

// locate adds datanodes and tokens to the blocks that a reply names.
func (s *server) locate(reply *rpc.Reply, client *rpc.Place, avoid []string) {
	// A caller who may not read the file gets no locations.
	locations, grant := reply.Layout.GetLocations(), reply.Grant
	if len(locations) == 0 && grant == nil {
		return
	}
	secret, now := s.blockSecret(), s.clock.Now()
	for i, location := range locations {
		extent := reply.Layout.Extents[i]
		location.Holders = s.keeper.Locate(extent.Block, client)
		location.Token = secret.Sign(rpc.Permit{Block: extent.Block, Start: extent.BlockOffset, End: extent.BlockOffset + extent.Length}, now)
	}
	if grant != nil && grant.Refusal == nil {
		s.keeper.Chain(grant, client, avoid)
		grant.Token = secret.Sign(rpc.Permit{Block: grant.Block, Start: grant.Offset, End: grant.Limit, Write: true}, now)
	}
}

// maxFiles is what df shows for want of a real limit. It suits 32-bit programs.
const maxFiles = math.MaxInt32

func (s *server) statFS(request *rpc.Request) *rpc.Reply {
	reply := s.state.query(request)
	if reply.Error != nil {
		return reply
	}
	space, quota := s.keeper.Space(), reply.Space
	live, _ := s.state.usage()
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

func refTo(attr *rpc.Attr) *rpc.Ref { return &rpc.Ref{Inode: attr.Inode, Snapshot: attr.Snapshot} }

// itself is the namenode's own caller, for once the user's right has been checked.
var itself = &rpc.Caller{Admin: true}

// extents yields a file's extents, a page at a time, so that edits get in between.
// It ends early if the file is deleted meanwhile.
func (s *server) extents(file *rpc.Attr) iter.Seq[*rpc.Extent] {
	return func(yield func(*rpc.Extent) bool) {
		for open := (&rpc.Open{Ref: refTo(file), Access: 4}); ; {
			reply := s.state.query(&rpc.Request{Caller: itself, Op: &rpc.Request_Open{Open: open}})
			for _, extent := range reply.Layout.GetExtents() {
				if extent.End() > open.Offset && !yield(extent) {
					return
				}
			}
			if reply.Layout.GetEnd() >= reply.Attr.GetSize() {
				return
			}
			open.Offset = reply.Layout.GetEnd()
		}
	}
}

// fileXattr answers for an attribute that only regular files have.
func (s *server) fileXattr(request *rpc.Request, value func(*rpc.Attr) ([]byte, *rpc.Error)) *rpc.Reply {
	open := &rpc.Open{Ref: request.GetGetXattr().Ref, Access: 4}
	reply := s.state.query(&rpc.Request{Caller: request.Caller, Op: &rpc.Request_Open{Open: open}})
	if reply.Error != nil {
		return reply
	}
	if reply.Attr.Mode&syscall.S_IFMT != syscall.S_IFREG {
		return &rpc.Reply{Error: rpc.Errorf(rpc.Code_NO_XATTR, "only a regular file has %s", request.GetGetXattr().Name)}
	}
	text, err := value(reply.Attr)
	return &rpc.Reply{Value: text, Error: err}
}

// fewestReplicas says of a file without blocks that it has all that it wants.
func (s *server) fewestReplicas(file *rpc.Attr) ([]byte, *rpc.Error) {
	fewest := math.MaxInt
	for extent := range s.extents(file) {
		fewest = min(fewest, s.keeper.Judge(extent.Block).Live)
	}
	if fewest == math.MaxInt {
		fewest = int(file.Replication)
	}
	return strconv.AppendInt(nil, int64(fewest), 10), nil
}

// maxXattr is Linux's XATTR_SIZE_MAX.
const maxXattr = 64 << 10

func (s *server) listBlocks(file *rpc.Attr) ([]byte, *rpc.Error) {
	var lines []byte
	for extent := range s.extents(file) {
		var holders []string
		for _, holder := range s.keeper.Judge(extent.Block).Holders {
			holders = append(holders, holder.Node.Path())
		}
		lines = fmt.Appendf(lines, "%d %d %s\n", extent.Offset, extent.Length, strings.Join(holders, ","))
		if len(lines) > maxXattr {
			return nil, rpc.Errorf(rpc.Code_TOO_BIG, "the file has too many blocks for an xattr: dfs fsck lists them")
		}
	}
	return lines, nil
}
