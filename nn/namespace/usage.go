package namespace

import (
	"fmt"

	"dfs/internal/access"
	"dfs/rpc"
)

func init() { handle((*txn).summarize) }

// usage holds the totals of a tree. Every change is added at once to all directories above it,
// so no query walks a tree. Arithmetic wraps, so a usage can also be a difference.
type usage struct {
	bytes, rawBytes    uint64
	files, directories uint64
	snapshots          uint64
	owners             uint64 // the sum of ownerHash over the directories
	protected          uint64 // names that are append-only or immutable; directory.code stores it
	kept               cost   // by non-admins' snapshots alone; directory.code stores it
}

func (u *usage) code(c *codec) {
	number(c, &u.bytes)
	number(c, &u.rawBytes)
	number(c, &u.files)
	number(c, &u.directories)
	number(c, &u.snapshots)
	c.fixed64(&u.owners)
}

func (u usage) plus(v usage) usage {
	return usage{
		u.bytes + v.bytes, u.rawBytes + v.rawBytes, u.files + v.files,
		u.directories + v.directories, u.snapshots + v.snapshots, u.owners + v.owners, u.protected + v.protected, u.kept.plus(v.kept),
	}
}

func (u usage) times(n uint64) usage {
	return usage{u.bytes * n, u.rawBytes * n, u.files * n, u.directories * n, u.snapshots * n, u.owners * n, u.protected * n, u.kept.times(n)}
}

func (u usage) negated() usage { return u.times(^uint64(0)) }

// ownerHash is the finalizer of SplitMix64. It is part of the format.
func ownerHash(uid uint32) uint64 {
	x := uint64(uid) + 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// isAllOwnedBy says that one user owns every directory. A user cannot get a false yes by making
// more directories, because each adds the same to both sides of the comparison.
func (u usage) isAllOwnedBy(uid uint32) bool { return u.owners == u.directories*ownerHash(uid) }

// usagePerName returns what one name of an inode adds to the directories above it.
func (n *inode) usagePerName() usage {
	if n.isDir() {
		return n.usage
	}
	return usage{files: 1, bytes: n.size, rawBytes: n.rawBytes(storedBytes(n.pieces)), protected: n.protectedCount()}
}

// charge adds to the usage of a directory and of all above it.
func (t *tree) charge(dir *inode, change usage) {
	for ; dir != nil; dir = t.parent(dir) {
		t.inodes.modify(dir)
		dir.usage = dir.usage.plus(change)
		if dir.trash.share != (share{}) {
			t.chargeShare(dir.trash.share, change.ownCost())
		}
	}
}

// chargeChange charges the change in a file's usage to each directory that names the file.
func (t *tree) chargeChange(file *inode, before usage) {
	change := file.usagePerName().plus(before.negated())
	if change == (usage{}) {
		return
	}
	for _, p := range file.parents {
		t.charge(t.inodes.get(p.dir), change.times(uint64(p.names)))
	}
}

func (n *inode) exportUsage() *rpc.Usage {
	u := n.usagePerName()
	exported := &rpc.Usage{Bytes: u.bytes, Files: u.files, Directories: u.directories, RawBytes: u.rawBytes}
	if n.isDir() && n.quota.hasBytes {
		exported.QuotaBytes = new(n.quota.bytes)
	}
	if n.isDir() && n.quota.hasFiles {
		exported.QuotaFiles = new(n.quota.files)
	}
	return exported
}

// Usage returns what the live tree and the trash hold.
func (s *State) Usage() (live, trash *rpc.Usage) {
	if s.epoch == 0 {
		return &rpc.Usage{}, &rpc.Usage{}
	}
	t := s.newTxn()
	return t.inodes.get(rpc.RootInode).exportUsage(), t.inodes.get(trashInode).exportUsage()
}

func (t *txn) summarize(request *rpc.Summarize) *rpc.Error {
	n, err := t.paths.resolve(request.GetRef())
	if err != nil {
		return err
	}
	t.reply.Attr, t.reply.Usage = t.attr(n), n.exportUsage()
	return t.requireUsage(n)
}

// requireUsage refuses to show a directory's usage to a caller who may not list it.
func (t *txn) requireUsage(n *inode) *rpc.Error {
	if !n.isDir() {
		return nil
	}
	t.footprint.ReadAll = true // the totals show every change below
	return t.caller.requireUnlessOwner(n, access.Read|access.Search)
}

func getUsage(t *txn, n *inode) (string, *rpc.Error) {
	return fmt.Sprint(n.usagePerName().bytes, n.usagePerName().files), t.requireUsage(n)
}

func (t *tree) setOwner(n *inode, uid uint32) {
	t.inodes.modify(n)
	if n.isDir() && uid != n.UID {
		t.charge(n, usage{owners: ownerHash(uid) - ownerHash(n.UID)})
	}
	n.UID = uid
}
