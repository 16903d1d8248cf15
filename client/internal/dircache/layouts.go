package dircache

import (
	"sync"

	"google.golang.org/protobuf/proto"

	"dfs/client/internal/prefetch"
	"dfs/rpc"
)

// datanodeNames has the datanodes that layouts have named, as the leader last described them.
type datanodeNames struct {
	mu     sync.RWMutex // guards byName
	byName map[string]*rpc.Datanode
}

func (d *datanodeNames) learn(nodes []*rpc.Datanode) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byName == nil {
		d.byName = map[string]*rpc.Datanode{}
	}
	for _, node := range nodes {
		d.byName[node.Name] = node
	}
}

// decodeLayout returns a layout whose holders are described in full, or nil.
func (d *datanodeNames) decodeLayout(encoded []byte) *rpc.Layout {
	layout := new(rpc.Layout)
	if proto.Unmarshal(encoded, layout) != nil {
		return nil
	}
	d.mu.RLock()
	defer d.mu.RUnlock()
	for _, location := range layout.Locations {
		for _, holder := range location.Holders {
			if holder.Node = d.byName[holder.Node.GetName()]; holder.Node == nil {
				return nil
			}
		}
	}
	return layout
}

// Directory returns the directory of a file, or 0. See prefetch.Neighbours.
func (c *Cache) Directory(inode uint64) uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.store.files[inode]; f != nil && f.dir != nil {
		return f.dir.id
	}
	return 0
}

// Neighbours returns the small files beside a file. See prefetch.Neighbours.
func (c *Cache) Neighbours(inode uint64, limit int) (directory uint64, files []prefetch.File) {
	directory, beside := c.filesBeside(inode, limit)
	for _, f := range beside {
		if layout := c.nodes.decodeLayout(f.layout); len(layout.GetExtents()) > 0 && layout.End <= prefetch.MaxFile {
			files = append(files, prefetch.File{Inode: f.inode, Layout: layout})
		}
	}
	return directory, files
}

// filesBeside returns copies of the files that have layouts, among a bounded number of the entries after a file's.
func (c *Cache) filesBeside(inode uint64, limit int) (directory uint64, beside []file) {
	const entriesPerFile = 4
	c.mu.Lock()
	defer c.mu.Unlock()
	f, now := c.store.files[inode], c.now()
	if f == nil || f.dir == nil {
		return 0, nil
	}
	entries := f.dir.entries
	at, _ := f.dir.position(f.name)
	for step := 1; step < min(len(entries), entriesPerFile*limit) && len(beside) < limit; step++ {
		if other := entries[(at+step)%len(entries)].file; other.hasLayout(now) {
			beside = append(beside, *other)
		}
	}
	return f.dir.id, beside
}
