// Package fsck walks a tree, and reports the files whose blocks lack replicas.
//
// It reads a page at a time while edits go on, so it sees no single moment. It visits only
// what the caller may list, and it changes nothing.
package fsck

import (
	"context"
	"path"
	"slices"
	"syscall"

	"dfs/nn/repair"
	"dfs/nn/replicated"
	"dfs/rpc"
)

// extentsPerMessage keeps a FileHealth small, even with the most replicas.
const extentsPerMessage = 64

// Checker is one run of fsck.
type Checker struct {
	State *replicated.State
	// Judge says how healthy a block is.
	Judge func(block uint64) repair.Judgement
	// Caller must have been authenticated.
	Caller *rpc.Caller
	Send   func(*rpc.FileHealth) error

	all     bool // healthy files are reported too
	checked uint64
}

// Run sends a message or more for each file that it reports, and then one with the number of files checked.
func (c *Checker) Run(ctx context.Context, request *rpc.FsckRequest) error {
	c.Caller.Checked = false // no kernel has checked this walk
	c.all = request.All
	top := path.Clean("/" + string(request.Path))
	if err := c.checkPath(ctx, top); err != nil {
		return err
	}
	if top == "/" {
		if err := c.checkUnlisted(ctx); err != nil {
			return err
		}
	}
	return c.Send(&rpc.FileHealth{Checked: c.checked})
}

// checkUnlisted covers the trash and the snapshots, whose blocks count in the cluster's health.
func (c *Checker) checkUnlisted(ctx context.Context) error {
	tops := []string{rpc.TrashRoot}
	for list, more := new(rpc.ListSnapshots), true; more; {
		reply := c.State.Query(&rpc.Request{Caller: c.Caller, Op: &rpc.Request_ListSnapshots{ListSnapshots: list}})
		for _, snapshot := range reply.Snapshots {
			tops = append(tops, path.Join(string(snapshot.Path), rpc.SnapshotName, string(snapshot.Name)))
		}
		list.After, more = uint32(reply.Count), reply.More
	}
	for _, top := range tops {
		if err := c.checkPath(ctx, top); err != nil && !isSkipped(err) {
			return err
		}
	}
	return nil
}

// isSkipped says that a file has been deleted meanwhile, or that the caller may not see it.
func isSkipped(err error) bool {
	return slices.Contains([]rpc.Code{rpc.Code_NOT_FOUND, rpc.Code_STALE, rpc.Code_ACCESS_DENIED}, rpc.CodeOf(err))
}

func (c *Checker) checkPath(ctx context.Context, name string) error {
	stat := &rpc.Stat{Ref: &rpc.Ref{Path: []byte(name), Follow: true}}
	reply := c.State.Query(&rpc.Request{Caller: c.Caller, Op: &rpc.Request_Stat{Stat: stat}})
	if reply.Error != nil {
		return reply.Error
	}
	return c.check(ctx, name, reply.Attr)
}

func (c *Checker) check(ctx context.Context, name string, attr *rpc.Attr) error {
	switch attr.Mode & syscall.S_IFMT {
	case syscall.S_IFDIR:
		return c.checkDirectory(ctx, name, attr)
	case syscall.S_IFREG:
		return c.checkFile(name, attr)
	}
	return nil
}

func (c *Checker) checkDirectory(ctx context.Context, name string, attr *rpc.Attr) error {
	list := &rpc.List{Ref: replicated.RefTo(attr)}
	for ctx.Err() == nil {
		reply := c.State.Query(&rpc.Request{Caller: c.Caller, Op: &rpc.Request_List{List: list}})
		if reply.Error != nil {
			return reply.Error
		}
		for _, entry := range reply.Entries {
			if err := c.check(ctx, path.Join(name, string(entry.Name)), entry.Attr); err != nil && !isSkipped(err) {
				return err
			}
		}
		if !reply.More {
			break
		}
		list.After = reply.Value
	}
	return ctx.Err()
}

// checkFile judges the file first, so that each of its messages has the whole verdict.
func (c *Checker) checkFile(name string, attr *rpc.Attr) error {
	c.checked++
	verdict, warned := rpc.FileHealth_HEALTHY, false
	for extent := range c.State.Extents(attr) {
		judgement := c.Judge(extent.Block)
		verdict, warned = max(verdict, judgement.Verdict), warned || judgement.Problem != ""
	}
	if verdict == rpc.FileHealth_HEALTHY && !warned && !c.all {
		return nil
	}
	var extents []*rpc.ExtentHealth
	send := func() error {
		return c.Send(&rpc.FileHealth{Path: []byte(name), Attr: attr, Verdict: verdict, Extents: extents})
	}
	for extent := range c.State.Extents(attr) {
		if len(extents) == extentsPerMessage {
			if err := send(); err != nil {
				return err
			}
			extents = nil
		}
		extent.Crc = 0 // the caller may have no right to read the file, and a CRC would reveal a short file's contents
		judgement := c.Judge(extent.Block)
		extents = append(extents, &rpc.ExtentHealth{
			Extent: extent, Verdict: judgement.Verdict, Holders: judgement.Holders,
			Wanted: uint32(judgement.Wanted), Problem: judgement.Problem,
		})
	}
	return send()
}
