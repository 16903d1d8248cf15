package nn

import (
	"path"
	"slices"
	"syscall"

	"google.golang.org/grpc"

	"dfs/rpc"
	"dfs/rpc/transport"
)

// extentsPerMessage keeps a FileHealth small, even with the most replicas.
const extentsPerMessage = 64

// checker walks a tree for fsck, a page at a time, while edits go on.
type checker struct {
	*server
	stream  grpc.ServerStreamingServer[rpc.FileHealth]
	caller  *rpc.Caller
	all     bool
	checked uint64
}

func (a adminService) Fsck(request *rpc.FsckRequest, stream grpc.ServerStreamingServer[rpc.FileHealth]) error {
	if _, err := a.confirmLead(stream.Context()); err != nil {
		return err
	}
	caller, err := a.callerOf(transport.Peer(stream.Context()), request.Caller)
	if err != nil {
		return err
	}
	caller.Checked = false // no kernel has checked this walk
	c := &checker{server: a.server, stream: stream, caller: caller, all: request.All}
	top := path.Clean("/" + string(request.Path))
	if err := c.checkPath(top); err != nil {
		return err
	}
	if top == "/" {
		if err := c.checkUnlisted(); err != nil {
			return err
		}
	}
	return stream.Send(&rpc.FileHealth{Checked: c.checked})
}

// checkUnlisted covers the trash and the snapshots, whose blocks count in the cluster's health.
func (c *checker) checkUnlisted() error {
	tops := []string{rpc.TrashRoot}
	for list, more := new(rpc.ListSnapshots), true; more; {
		reply := c.state.query(&rpc.Request{Caller: c.caller, Op: &rpc.Request_ListSnapshots{ListSnapshots: list}})
		for _, snapshot := range reply.Snapshots {
			tops = append(tops, path.Join(string(snapshot.Path), rpc.SnapshotName, string(snapshot.Name)))
		}
		list.After, more = uint32(reply.Count), reply.More
	}
	for _, top := range tops {
		if err := c.checkPath(top); err != nil && !outOfReach(err) {
			return err
		}
	}
	return nil
}

// outOfReach says that a file has gone meanwhile, or is not the caller's to see.
func outOfReach(err error) bool {
	return slices.Contains([]rpc.Code{rpc.Code_NOT_FOUND, rpc.Code_STALE, rpc.Code_ACCESS_DENIED}, rpc.CodeOf(err))
}

func (c *checker) checkPath(name string) error {
	stat := &rpc.Stat{Ref: &rpc.Ref{Path: []byte(name), Follow: true}}
	reply := c.state.query(&rpc.Request{Caller: c.caller, Op: &rpc.Request_Stat{Stat: stat}})
	if reply.Error != nil {
		return reply.Error
	}
	return c.check(name, reply.Attr)
}

func (c *checker) check(name string, attr *rpc.Attr) error {
	switch attr.Mode & syscall.S_IFMT {
	case syscall.S_IFDIR:
		return c.checkDirectory(name, attr)
	case syscall.S_IFREG:
		return c.checkFile(name, attr)
	}
	return nil
}

func (c *checker) checkDirectory(name string, attr *rpc.Attr) error {
	list := &rpc.List{Ref: refTo(attr)}
	for c.stream.Context().Err() == nil {
		reply := c.state.query(&rpc.Request{Caller: c.caller, Op: &rpc.Request_List{List: list}})
		if reply.Error != nil {
			return reply.Error
		}
		for _, entry := range reply.Entries {
			if err := c.check(path.Join(name, string(entry.Name)), entry.Attr); err != nil && !outOfReach(err) {
				return err
			}
		}
		if list.After = reply.Value; !reply.More {
			break
		}
	}
	return c.stream.Context().Err()
}

// checkFile judges the file first, so that each of its messages has the whole verdict.
func (c *checker) checkFile(name string, attr *rpc.Attr) error {
	c.checked++
	verdict, warned := rpc.FileHealth_HEALTHY, false
	for extent := range c.extents(attr) {
		judgement := c.keeper.Judge(extent.Block)
		verdict, warned = max(verdict, judgement.Verdict), warned || judgement.Problem != ""
	}
	if verdict == rpc.FileHealth_HEALTHY && !warned && !c.all {
		return nil
	}
	var extents []*rpc.ExtentHealth
	send := func() error {
		return c.stream.Send(&rpc.FileHealth{Path: []byte(name), Attr: attr, Verdict: verdict, Extents: extents})
	}
	for extent := range c.extents(attr) {
		if len(extents) == extentsPerMessage {
			if err := send(); err != nil {
				return err
			}
			extents = nil
		}
		extent.Crc = 0 // the caller need not be allowed to read the file, and a CRC gives a short one away
		judgement := c.keeper.Judge(extent.Block)
		extents = append(extents, &rpc.ExtentHealth{
			Extent: extent, Verdict: judgement.Verdict, Holders: judgement.Holders,
			Wanted: uint32(judgement.Wanted), Problem: judgement.Problem,
		})
	}
	return send()
}
