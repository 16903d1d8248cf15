package openfile

import "dfs/client/internal/prefetch"

func (t *Table) startPrefetch(neighbours prefetch.Neighbours) {
	if neighbours == nil {
		return
	}
	t.prefetch = prefetch.New(t.workers.ctx, prefetch.Config{
		Neighbours: neighbours, Datanodes: t.datanodes, Memory: t.memory, Spawn: t.workers.spawn,
	})
}

// PrefetchStats counts the small files that were fetched before they were read.
func (t *Table) PrefetchStats() prefetch.Stats { return t.prefetch.Stats() }

// noteRead fetches what is likely to be read after this read: more of the file, or its neighbours.
func (d *Descriptor) noteRead(offset uint64, length int) {
	if length > 0 && !d.readAhead.begun.Swap(true) {
		d.inode.noteFirstRead(offset)
	}
	d.readAhead.noteRead(offset, length)
}

func (n *inode) noteFirstRead(offset uint64) {
	n.mu.Lock()
	size := n.size()
	extent, _ := n.currentAt(offset, size)
	n.mu.Unlock()
	// A file in a snapshot has its original's inode, and other neighbours.
	if size <= prefetch.MaxFile && extent.Block != 0 && n.key.snapshot == 0 {
		n.table.prefetch.NoteRead(n.key.inode, extent)
	}
}
