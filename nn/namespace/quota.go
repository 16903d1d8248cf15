package namespace

import (
	"slices"

	"dfs/rpc"
)

func init() { handle((*txn).statFS) }

// quota limits a directory's tree. A full quota refuses new names, and growth by holes. It does
// not refuse bytes in a block that was opened while there was room, since they would be lost.
// Instead, a writer keeps within the quota_room of its replies (quota_promise.go).
type quota struct {
	bytes, files       uint64
	hasBytes, hasFiles bool
}

func (q quota) isSet() bool { return q.hasBytes || q.hasFiles }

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
func (qs *quotas) growth(file *inode, bytes uint64) []usageChange {
	if former := qs.trash.formerDir(file); former != nil {
		return []usageChange{{former, usage{bytes: file.size + bytes, rawBytes: file.rawBytes(storedBytes(file.pieces) + bytes)}}}
	}
	return qs.changesOf(file, usage{bytes: bytes, rawBytes: file.rawBytes(bytes)})
}

// changesOf returns a change in a file's usage for each directory that names it.
func (qs *quotas) changesOf(file *inode, change usage) (changes []usageChange) {
	for _, p := range file.parents {
		changes = append(changes, usageChange{qs.inodes.get(p.dir), change.times(uint64(p.names))})
	}
	return changes
}

// sumByQuota adds changes up for each directory with a quota. Quotas in the trash are ignored.
func (qs *quotas) sumByQuota(changes []usageChange) (sums []usageChange) {
	for _, d := range changes {
		for dir := d.dir; dir != nil; dir = qs.tree.parent(dir) {
			if !dir.quota.isSet() || !qs.tree.isLive(dir) {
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

// check refuses changes that together make some tree grow past its quota, or into room that writers are about to use.
func (qs *quotas) check(changes ...usageChange) *rpc.Error {
	return qs.checkBeside(changes, qs.wantedUnder)
}

// checkGrowth refuses to make a file longer than its quotas allow.
func (qs *quotas) checkGrowth(file *inode, bytes uint64) *rpc.Error {
	return qs.checkBeside(qs.growth(file, bytes), nothingReserved)
}

// A reservation says how many bytes of a directory's quota are not to be used.
type reservation func(dir *inode) uint64

func nothingReserved(*inode) uint64 { return 0 }

func (qs *quotas) wantedUnder(dir *inode) uint64 { return qs.promised(dir.identity()).wanted }

// free returns what a directory's quota leaves, in bytes of files and of disk.
func (qs *quotas) free(dir *inode, reserved uint64) cost {
	used, limit := dir.usage.cost(), left(dir.quota.bytes, reserved)
	return cost{left(limit, used.bytes), left(dir.quota.files, used.files), left(qs.rawLimit(limit), used.raw)}
}

func (qs *quotas) checkBeside(changes []usageChange, reserved reservation) *rpc.Error {
	exceeds := func(change, free uint64) bool { return int64(change) > 0 && change > free }
	for _, sum := range qs.sumByQuota(changes) {
		dir, change := sum.dir, sum.change.cost()
		switch free := qs.free(dir, reserved(dir)); {
		case dir.quota.hasBytes && exceeds(change.bytes, free.bytes):
			return errQuota(dir, dir.quota.bytes, "bytes")
		case dir.quota.hasBytes && qs.level >= 2 && exceeds(change.raw, free.raw):
			return errQuota(dir, dir.quota.bytes, "bytes, counting extra replicas")
		case dir.quota.hasFiles && exceeds(change.files, free.files):
			return errQuota(dir, dir.quota.files, "files")
		}
	}
	return qs.checkTotal(changes)
}

// Sizes count holes, so a few thousand files could add up to more than 64 bits hold. Past maxTotal,
// the cluster takes only changes that are too small to get there. So ordinary files can still be written.
const (
	maxTotal    = 1 << 62
	smallChange = 1 << 32
)

// checkTotal refuses changes that could make the usage of the live tree and the trash overflow.
func (qs *quotas) checkTotal(changes []usageChange) *rpc.Error {
	var added uint64
	for _, c := range changes {
		if c.dir != nil {
			added += c.change.bytes
		}
	}
	if qs.level < 2 || int64(added) <= smallChange {
		return nil
	}
	if added > left(maxTotal, qs.inodes.get(rpc.RootInode).usage.bytes+qs.inodes.get(trashInode).usage.bytes) {
		return rpc.Errorf(rpc.Code_NO_SPACE, "the sizes of all files, with holes and the trash, would add up to over 4EiB: delete some sparse files")
	}
	return nil
}

// checkRaw refuses to let a file take more bytes of disk than its quotas allow.
func (qs *quotas) checkRaw(file *inode, more uint64) *rpc.Error {
	if qs.level < 2 || int64(more) <= 0 {
		return nil
	}
	changes := qs.changesOf(file, usage{rawBytes: more})
	if former := qs.trash.formerDir(file); former != nil {
		changes = []usageChange{{former, usage{rawBytes: file.usagePerName().rawBytes + more}}}
	}
	return qs.checkBeside(changes, nothingReserved)
}

// checkPolicyChange refuses extra replicas that a file's quotas have no room for.
func (qs *quotas) checkPolicyChange(n *inode, to policy) *rpc.Error {
	if !n.isRegular() {
		return nil
	}
	stored := storedBytes(n.pieces)
	return qs.checkRaw(n, to.rawBytes(stored)-n.rawBytes(stored))
}

// checkFilling is for a commit that fills holes. A quota has counted them, but not their extra replicas.
func (qs *quotas) checkFilling(file *inode, d *draft) *rpc.Error {
	if uint64(file.replication) <= qs.defaultReplicas() {
		return nil
	}
	filled := left(storedBytes(d.pieces), storedBytes(file.pieces)+left(d.size, file.size))
	return qs.checkRaw(file, file.rawBytes(filled))
}

func errQuota(dir *inode, limit uint64, unit string) *rpc.Error {
	cure := "something"
	if dir.usage.kept != (cost{}) {
		cure = "files or snapshots"
	}
	return rpc.Errorf(rpc.Code_QUOTA, "%q is at its quota of %d %s: delete %s, or have an admin raise it", dir.name, limit, unit, cure)
}

// quotaOver is a directory with a quota of bytes, and how many names a file has under it.
type quotaOver struct {
	dir   *inode
	names uint64
}

func (qs *quotas) bytesQuotasOver(file *inode) (found []quotaOver) {
	changes := qs.changesOf(file, usage{files: 1})
	if former := qs.trash.formerDir(file); former != nil {
		changes = []usageChange{{former, usage{files: 1}}}
	}
	for _, sum := range qs.sumByQuota(changes) {
		if sum.dir.quota.hasBytes {
			found = append(found, quotaOver{sum.dir, sum.change.files})
		}
	}
	return found
}

// fitting returns how far a file with some names can grow within so many bytes of files and of disk.
func (qs *quotas) fitting(file *inode, names, bytes, raw uint64) uint64 {
	if qs.level < 2 {
		return bytes / names
	}
	return min(bytes, file.storedIn(raw)) / names
}

// room returns how far a file may grow, or nil if no quota limits it.
func (qs *quotas) room(file *inode) *uint64 { return qs.roomBeside(file, nothingReserved) }

func (qs *quotas) roomBeside(file *inode, reserved reservation) (room *uint64) {
	for _, over := range qs.bytesQuotasOver(file) {
		var uncounted usage
		if qs.trash.formerDir(file) != nil {
			uncounted = file.usagePerName()
		}
		free := qs.free(over.dir, reserved(over.dir))
		here := qs.fitting(file, over.names, left(free.bytes, uncounted.bytes), left(free.raw, uncounted.rawBytes))
		if room == nil || here < *room {
			room = &here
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
		q, used := sum.dir.quota, sum.dir.usage.cost()
		if free := left(q.bytes, qs.quotaBytes(used)); q.hasBytes && (space.TotalBytes == 0 || free < space.FreeBytes) {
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
