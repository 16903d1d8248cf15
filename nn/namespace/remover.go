package namespace

// remover deletes for good: names, and the inodes and trees that then have no name.
type remover struct {
	*env
	jobs    *jobQueue
	extents *extentStore
	inodes  *inodeCache
	tree    *tree
	holds   *holdStore
	leases  *leaseStore
	xattrs  *xattrStore
}

// discard removes an entry for good.
func (r *remover) discard(dir *inode, name string, n *inode) {
	r.tree.detach(dir, name, n)
	r.destroyIfUnused(n)
}

// destroyIfUnused destroys an inode that has no name and that no session holds.
func (r *remover) destroyIfUnused(n *inode) {
	if n.gone || len(n.parents) > 0 {
		return
	}
	if n.isDir() && n.children > 0 {
		r.jobs.start(purgeJob, n.id, 0)
		return
	}
	if r.holds.isHeld(n.id) {
		return
	}
	r.xattrs.store(n, nil)
	r.inodes.modify(n)
	n.gone = true
	if n.isDir() && n.quota.isSet() {
		r.indexQuota(n)
	}
	r.extents.release(n.pieces)
	r.leases.end(n.id)
}

// purge is the job that empties and destroys a directory that has no parent. Each subdirectory
// is detached, and gets a job of its own.
func (r *remover) purge(id uint64) (done bool) {
	dir := r.inodes.get(id)
	if dir == nil {
		return true // a session held the directory, and has emptied it
	}
	for dir.children > 0 {
		if !r.spend() {
			return false
		}
		name, n := r.tree.nextChild(dir, "")
		r.budget -= len(n.parents)
		laterAccess{r.tree}.noteRemoval(dir, n)
		r.discard(dir, name, n)
	}
	r.destroyIfUnused(dir)
	return true
}
