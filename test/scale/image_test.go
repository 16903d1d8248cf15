package scale

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/internal/disk"
	"dfs/internal/require"
	"dfs/nn/editlog/store"
	"dfs/nn/namespace"
	"dfs/rpc"
)

// image returns the path of a backup of a cluster of this shape.
func (s shape) image(tb testing.TB) string {
	folder := *cache
	if folder == "" {
		folder = tb.TempDir()
	}
	path := filepath.Join(folder, fmt.Sprintf("%d-files-%d-datanodes", s.files, s.datanodes))
	if _, err := os.Stat(path); err == nil {
		return path
	}
	state := s.generate(tb)
	require.OK(tb, os.MkdirAll(folder, 0o755))
	require.OK(tb, disk.Replace(disk.OS, path, func(w io.Writer) error {
		return store.WriteImage(w, store.Header{Index: state.Index(), Term: 1}, state)
	}))
	return path
}

// generator applies the edits that a namenode would log, without the log.
type generator struct {
	testing.TB
	state  *namespace.State
	caller *rpc.Caller
	now    time.Time
}

func (s shape) generate(tb testing.TB) *namespace.State {
	g := &generator{tb, namespace.New(), &rpc.Caller{Uid: 1000, Gid: 1000, Admin: true}, time.Now().AddDate(-1, 0, 0)}
	g.apply(&rpc.Edit{Op: &rpc.Edit_NewEpoch{NewEpoch: &rpc.NewEpoch{
		Epoch: generatedEpoch, Cluster: "generated", Secret: make([]byte, 32),
	}}})
	for index := range s.datanodes {
		record := describeDatanode(index)
		value, err := proto.Marshal(record)
		require.OK(tb, err)
		g.apply(&rpc.Edit{Op: &rpc.Edit_PutRecord{PutRecord: &rpc.PutRecord{Table: "datanodes", Key: record.Node.Name, Value: value}}})
	}

	g.change(&rpc.Request{Op: &rpc.Request_StartSession{StartSession: &rpc.StartSession{}}})
	var directory uint64
	for file := range s.files {
		if file%filesInDay == 0 {
			mkdir := &rpc.Create{Ref: &rpc.Ref{Path: []byte(s.directory(file))}, Mode: syscall.S_IFDIR | 0o755, Parents: true}
			directory = g.change(&rpc.Request{Op: &rpc.Request_Create{Create: mkdir}}).Attr.Inode
		}
		created := g.change(createRequest(&rpc.Ref{Inode: directory, Path: []byte(fileName(file))}))
		g.change(commitRequest(created, sizeOf(file)))
	}
	g.change(&rpc.Request{Op: &rpc.Request_EndSession{EndSession: &rpc.EndSession{}}})
	return g.state
}

func (g *generator) apply(edit *rpc.Edit) *rpc.Reply {
	g.now = g.now.Add(20 * time.Millisecond)
	edit.Time = g.now.UnixNano()
	reply := g.state.Apply(g.state.Index()+1, edit)
	if g.state.TakeChanges(); reply.Error != nil {
		g.Fatal(reply.Error)
	}
	return reply
}

func (g *generator) change(request *rpc.Request) *rpc.Reply {
	request.Id, request.Caller = g.state.Index(), g.caller
	return g.apply(&rpc.Edit{Op: &rpc.Edit_Client{Client: &rpc.ClientEdit{Session: 1, Floor: request.Id, Request: request}}})
}

func createRequest(ref *rpc.Ref) *rpc.Request {
	return &rpc.Request{Op: &rpc.Request_Create{Create: &rpc.Create{Ref: ref, Mode: 0o644, Exclusive: true, Lease: true}}}
}

// commitRequest fills and closes a new file, as if its chain had stored the bytes.
func commitRequest(created *rpc.Reply, size uint64) *rpc.Request {
	update := &rpc.BlockUpdate{Block: created.Grant.Block, Length: size, Next: rpc.BlockUpdate_CLOSE}
	for _, node := range created.Grant.Chain {
		update.Holders = append(update.Holders, node.Name)
	}
	return &rpc.Request{Op: &rpc.Request_Commit{Commit: &rpc.Commit{
		Inode:   created.Attr.Inode,
		Blocks:  []*rpc.BlockUpdate{update},
		Splices: []*rpc.Splice{{End: size, Extents: []*rpc.Extent{{Length: size, Block: update.Block}}}},
		Release: true,
	}}}
}
