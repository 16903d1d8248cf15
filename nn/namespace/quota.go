package namespace

import (
	"slices"

	"dfs/rpc"
)

func init() { handle((*txn).statFS) }

// quota limits a directory's tree. A full quota refuses new names, and growth by holes. It does
// not refuse bytes in a block that was opened while there was room, since they would be lost.
// Instead, a writer keeps within the quota_room of its replies.
type quota struct {
	bytes, files       uint64
	hasBytes, hasFiles bool
}

// usageChange is a change in the usage of a directory and of all above it. A nil dir means no change.
type usageChange struct {
	dir    *inode
	change usage
}

func left(limit, used uint64) uint64 { return limit - min(limit, used) }

// quotas checks requests against the quotas of directories. It changes nothing: tree keeps the
// usage. Requests call check or checkGrowth before they add names or bytes.
type quotas struct {
	*env
	inodes *inodeCache
	tree   *tree
	trash  *trash
}

// growth returns the changes of usage that come from making a file longer. A file in the trash
// counts under no quota, so its whole new size must fit in the directory that it came from.
func (qs *quotas) growth(file *inode, bytes uint64) (changes []usageChange) {
	if former := qs.trash.formerDir(file); former != nil {
		return []usageChange{{former, usage{bytes: file.size + bytes}}}
	}
	for _, p := range file.parents {
		changes = append(changes, usageChange{qs.inodes.get(p.dir), usage{bytes: bytes * uint64(p.names)}})
	}
	return changes
}

// sumByQuota adds changes up for each directory with a quota. Quotas in the trash are ignored.
func (qs *quotas) sumByQuota(changes []usageChange) (sums []usageChange) {
	for _, d := range changes {
		for dir := d.dir; dir != nil; dir = qs.tree.parent(dir) {
			if !dir.quota.hasBytes && !dir.quota.hasFiles || !qs.tree.isLive(dir) {
				continue
			}
			if i := slices.IndexFunc(sums, func(sum usageChange) bool { return sum.dir == dir }); i >= 0 {
				sums[i].change = sums[i].change.plus(d.change)
			} else {
				sums = append(sums, usageChange{dir, d.change})
			}
		}
	}
	return sums
}

// check refuses changes that together make some tree grow past its quota.
func (qs *quotas) check(changes ...usageChange) *rpc.Error {
	for _, sum := range qs.sumByQuota(changes) {
		dir, change := sum.dir, sum.change
		if dir.quota.hasBytes && int64(change.bytes) > 0 && change.bytes > left(dir.quota.bytes, dir.usage.bytes) {
			return errQuota(dir, dir.quota.bytes, "bytes")
		}
		if dir.quota.hasFiles && int64(change.files) > 0 && change.files > left(dir.quota.files, dir.usage.files) {
			return errQuota(dir, dir.quota.files, "files")
		}
	}
	return nil
}

// checkGrowth refuses to make a file longer than its quotas allow.
func (qs *quotas) checkGrowth(file *inode, bytes uint64) *rpc.Error {
	return qs.check(qs.growth(file, bytes)...)
}

func errQuota(dir *inode, limit uint64, unit string) *rpc.Error {
	return rpc.Errorf(rpc.Code_QUOTA, "%q is at its quota of %d %s: delete something, or have an admin raise it", dir.name, limit, unit)
}

// room returns how far a file may grow, or nil if no quota limits it.
func (qs *quotas) room(file *inode) (room *uint64) {
	sums, uncounted := qs.sumByQuota(qs.growth(file, 1)), uint64(0)
	if len(sums) > 0 && qs.trash.formerDir(file) != nil {
		uncounted = file.size
	}
	for _, sum := range sums {
		if dir := sum.dir; dir.quota.hasBytes {
			if here := left(dir.quota.bytes, dir.usage.bytes+uncounted) / (sum.change.bytes - uncounted); room == nil || here < *room {
				room = &here
			}
		}
	}
	return room
}

// statFS replies with the quotas that leave the least room over a ref. A total of zero means
// that there is no quota of that kind. With no quota at all, the reply has no space.
func (t *txn) statFS(request *rpc.StatFS) *rpc.Error {
	n, err := t.paths.resolve(request.GetRef())
	if err != nil || n.snapshot != 0 {
		return err
	}
	t.reply.Space = t.quotas.space(n)
	return nil
}

// space returns the quotas that leave the least room over an inode, or nil if there are none.
func (qs *quotas) space(n *inode) (space *rpc.Space) {
	changes := qs.growth(n, 0)
	if n.isDir() {
		changes = []usageChange{{dir: n}}
	}
	for _, sum := range qs.sumByQuota(changes) {
		if space == nil {
			space = &rpc.Space{}
		}
		q, used := sum.dir.quota, sum.dir.usage
		if free := left(q.bytes, used.bytes); q.hasBytes && (space.TotalBytes == 0 || free < space.FreeBytes) {
			space.TotalBytes, space.FreeBytes = max(q.bytes, 1), free
		}
		if free := left(q.files, used.files); q.hasFiles && (space.TotalFiles == 0 || free < space.FreeFiles) {
			space.TotalFiles, space.FreeFiles = max(q.files, 1), free
		}
	}
	return space
}

// leftAbove returns what the tightest quotas at or above a directory leave, which may be
// negative. A result is nil if there is no such quota.
func (qs *quotas) leftAbove(dir *inode) (bytes, files *int64) {
	for _, sum := range qs.sumByQuota([]usageChange{{dir: dir}}) {
		q, used := sum.dir.quota, sum.dir.usage
		if q.hasBytes {
			bytes = lesser(bytes, int64(q.bytes-used.bytes))
		}
		if q.hasFiles {
			files = lesser(files, int64(q.files-used.files))
		}
	}
	return bytes, files
}

func lesser(old *int64, other int64) *int64 {
	if old != nil && *old < other {
		return old
	}
	return &other
}
