package store

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"dfs/rpc"
)

// diskSet is a store's volumes. Its lock is never held while a disk is used.
type diskSet struct {
	inUse atomic.Pointer[[]*volume] // by path, with the failed ones; changed under mu

	mu      sync.Mutex
	pending []*volume          // being loaded or closed
	owners  map[uint64]*volume // by the disk's id: no two volumes may have one disk open
	drained []string           // the paths of the disks that were emptied since the last reload
}

func (d *diskSet) snapshot() (inUse, pending []*volume) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return *d.inUse.Load(), slices.Clone(d.pending)
}

func without(volumes []*volume, v *volume) []*volume {
	return slices.DeleteFunc(slices.Clone(volumes), func(other *volume) bool { return other == v })
}

// setAside makes a volume pending, whether it is new or in use.
func (d *diskSet) setAside(v *volume) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.inUse.Store(new(without(*d.inUse.Load(), v)))
	d.pending = append(without(d.pending, v), v)
}

// own gives an identified volume its disk.
func (d *diskSet) own(v *volume) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch other := d.owners[v.id]; {
	case other == nil:
		d.owners[v.id] = v
		return nil
	case other.closing.Load():
		return fmt.Errorf("it was hung when it was removed as %s: reload the datanode once it answers", other.path)
	default:
		return fmt.Errorf("it is the same disk as %s: list only one of them", other.path)
	}
}

// owner returns the volume that has a disk open, or nil.
func (d *diskSet) owner(id uint64) *volume {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.owners[id]
}

// use puts a pending volume to use.
func (d *diskSet) use(v *volume) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pending = without(d.pending, v)
	inUse := append(slices.Clone(*d.inUse.Load()), v)
	slices.SortFunc(inUse, func(a, b *volume) int { return cmp.Compare(a.path, b.path) })
	d.inUse.Store(&inUse)
}

// drop forgets a pending volume that has been closed.
func (d *diskSet) drop(v *volume) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pending = without(d.pending, v)
	if d.owners[v.id] == v {
		delete(d.owners, v.id)
	}
}

func (d *diskSet) noteDrained(path string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.drained = append(d.drained, path)
}

func (d *diskSet) forgetDrained() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.drained = nil
}

func (d *diskSet) drainedDisks() (disks []*rpc.Disk) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, path := range d.drained {
		disks = append(disks, &rpc.Disk{Path: printable(path), Removal: rpc.Disk_DRAINED})
	}
	return disks
}
