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
func (c *Cache) Neighbours(inode uint64, limit int, beyond bool) (files []prefetch.File) {
	for _, f := range c.filesBeside(inode, limit, beyond) {
		if layout := c.nodes.decodeLayout(f.layout); len(layout.GetExtents()) > 0 && layout.End <= prefetch.MaxFile {
			files = append(files, prefetch.File{Inode: f.inode, Directory: f.dir.id, Layout: layout})
		}
	}
	return files
}

// filesBeside returns copies of the files that have layouts, among a bounded number of the entries after a file's.
func (c *Cache) filesBeside(inode uint64, limit int, beyond bool) []file {
	const entriesPerFile = 4
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.store.files[inode]
	if f == nil || f.dir == nil {
		return nil
	}
	w := walk{store: c.store, now: c.now(), limit: limit, looksLeft: entriesPerFile * limit}
	at, _ := f.dir.position(f.name)
	w.add(f.dir.entries[at+1:], beyond)
	w.add(f.dir.entries[:at], false)
	for above := c.store.files[f.dir.id]; beyond && above != nil && above.dir != nil && w.goesOn(); above = c.store.files[above.dir.id] {
		at, _ := above.dir.position(above.name)
		w.add(above.dir.entries[at+1:], true)
	}
	return w.found
}

// walk collects files that have layouts, in the order in which a program that walks the tree meets them.
type walk struct {
	store            *store
	now              instant
	limit, looksLeft int
	found            []file
}

func (w *walk) goesOn() bool {
	w.looksLeft--
	return w.looksLeft > 0 && len(w.found) < w.limit
}

func (w *walk) add(entries []entry, descend bool) {
	for i := 0; i < len(entries) && w.goesOn(); i++ {
		f := entries[i].file
		if below := w.store.directories[f.inode]; below != nil && descend {
			w.add(below.entries, true)
		} else if f.hasLayout(w.now) && f.dir != nil {
			w.found = append(w.found, *f)
		}
	}
}
