package namespace

import (
	"slices"

	"dfs/rpc"
)

func init() { handle((*txn).statFS) }

// quota limits a directory's tree. It refuses new names and holes, and never bytes
// that went to a block which was opened while there was room: a writer keeps to the
// quota_room of its replies.
type quota struct {
	bytes, files       uint64
	hasBytes, hasFiles bool
}

// demand is a change in the usage of a directory, which may be nil, and those above it.
type demand struct {
	dir    *inode
	change usage
}

func left(limit, used uint64) uint64 { return limit - min(limit, used) }

// growth returns the demands of making a file longer. One in the trash counts in no
// usage, and may grow only as far as all of it would fit where it was.
func (t *txn) growth(file *inode, bytes uint64) (demands []demand) {
	if home := t.formerHome(file); home != nil {
		return []demand{{home, usage{bytes: file.size + bytes}}}
	}
	for _, p := range file.parents {
		demands = append(demands, demand{t.inode(p.dir), usage{bytes: bytes * uint64(p.names)}})
	}
	return demands
}

// formerHome returns, for a file whose names are all in the trash, the nearest live
// directory to where it was. For any other file it returns nil.
func (t *txn) formerHome(file *inode) *inode {
	if t.links(file) > 0 {
		return nil
	}
	for _, p := range file.parents {
		for dir := t.inode(p.dir); dir != nil; dir = t.parent(dir) {
			if dir.role == deletionRoot {
				return t.inode(rpc.RootInode)
			}
			if original := t.inode(dir.standIn.original); original != nil && t.isInTree(original) {
				return original
			}
		}
	}
	return nil
}

// underQuotas adds demands up for each directory with a quota. Quotas in the trash
// are dormant.
func (t *txn) underQuotas(demands []demand) (sums []demand) {
	for _, d := range demands {
		for dir := d.dir; dir != nil; dir = t.parent(dir) {
			if !dir.quota.hasBytes && !dir.quota.hasFiles || !t.isInTree(dir) {
				continue
			}
			if i := slices.IndexFunc(sums, func(sum demand) bool { return sum.dir == dir }); i >= 0 {
				sums[i].change = sums[i].change.plus(d.change)
			} else {
				sums = append(sums, demand{dir, d.change})
			}
		}
	}
	return sums
}

// checkQuotas refuses demands that together make some tree grow past its quota.
func (t *txn) checkQuotas(demands ...demand) *rpc.Error {
	for _, sum := range t.underQuotas(demands) {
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
func (t *txn) checkGrowth(file *inode, bytes uint64) *rpc.Error {
	return t.checkQuotas(t.growth(file, bytes)...)
}

func errQuota(dir *inode, limit uint64, unit string) *rpc.Error {
	return rpc.Errorf(rpc.Code_QUOTA, "%q is at its quota of %d %s: delete something, or have an admin raise it", dir.name, limit, unit)
}

// quotaRoom returns how far a file may grow, or nil if no quota limits it.
func (t *txn) quotaRoom(file *inode) (room *uint64) {
	sums, uncounted := t.underQuotas(t.growth(file, 1)), uint64(0)
	if len(sums) > 0 && t.formerHome(file) != nil {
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

// statFS replies with the quotas that leave the least room over a ref. A total of
// zero means that there is no such quota, and there is no space without any.
func (t *txn) statFS(request *rpc.StatFS) *rpc.Error {
	n, err := t.resolve(request.GetRef())
	if err != nil || n.snapshot != 0 {
		return err
	}
	demands := t.growth(n, 0)
	if n.isDir() {
		demands = []demand{{dir: n}}
	}
	space := &rpc.Space{}
	for _, sum := range t.underQuotas(demands) {
		q, used := sum.dir.quota, sum.dir.usage
		if free := left(q.bytes, used.bytes); q.hasBytes && (space.TotalBytes == 0 || free < space.FreeBytes) {
			space.TotalBytes, space.FreeBytes = max(q.bytes, 1), free
		}
		if free := left(q.files, used.files); q.hasFiles && (space.TotalFiles == 0 || free < space.FreeFiles) {
			space.TotalFiles, space.FreeFiles = max(q.files, 1), free
		}
		t.reply.Space = space
	}
	return nil
}
