package namespace

import (
	"cmp"
	"fmt"

	"dfs/rpc"
)

func init() { handle((*txn).setProtection) }

// protection is what chattr sets. It binds every caller, as on ext4. An immutable inode takes no
// change at all. An append-only file may only grow, and an append-only directory may only gain
// entries. Neither kind can gain or lose a live name, so the trash never destroys one.
//
// Directories count the protected names below them, in usage. Nothing inherits or copies the flags.
type protection struct{ appendOnly, immutable bool }

func (p protection) isProtected() bool { return p != protection{} }

// protectedCount is what the inode itself adds to usage.protected.
func (p protection) protectedCount() uint64 {
	if p.isProtected() {
		return 1
	}
	return 0
}

func (p protection) exportProtection() *rpc.Protection {
	if !p.isProtected() {
		return nil
	}
	return &rpc.Protection{AppendOnly: p.appendOnly, Immutable: p.immutable}
}

func (t *txn) setProtection(request *rpc.SetProtection) *rpc.Error {
	n, err := t.paths.resolvePresent(request.GetRef())
	if err != nil {
		return err
	}
	wanted := protection{request.GetProtection().GetAppendOnly(), request.GetProtection().GetImmutable()}
	switch {
	case !n.isDir() && !n.isRegular():
		return rpc.Errorf(rpc.Code_UNSUPPORTED, "only regular files and directories can be append-only or immutable")
	case wanted == n.protection:
	case !t.caller.admin:
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "only root or an admin may change whether %s is append-only or immutable", n.label())
	case n.isDir() && !t.tree.isLive(n) || t.tree.links(n) == 0:
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "%s is deleted or in the trash: restore it before you protect it", n.label())
	default:
		t.changeProtection(n, wanted)
	}
	t.reply.Attr = t.attr(n)
	return nil
}

func (t *txn) changeProtection(n *inode, to protection) {
	t.inodes.touchCtime(n)
	before, from := n.usagePerName(), n.protection
	n.protection = to
	if n.isDir() {
		t.tree.charge(n, usage{protected: to.protectedCount() - from.protectedCount()})
	} else {
		t.tree.chargeChange(n, before)
	}
}

func getProtectedCount(t *txn, n *inode) (string, *rpc.Error) {
	return fmt.Sprint(n.usagePerName().protected), t.requireUsage(n)
}

// mustBeUnprotected refuses a change that neither flag allows.
func (n *inode) mustBeUnprotected() *rpc.Error {
	if !n.isProtected() {
		return nil
	}
	return n.exportProtection().Refusal(n.label())
}

// mustBeMutable refuses a change that only adds to an inode.
func (n *inode) mustBeMutable() *rpc.Error {
	if !n.immutable {
		return nil
	}
	return n.mustBeUnprotected()
}

// mustHoldNothingProtected refuses to remove a tree.
func (n *inode) mustHoldNothingProtected() *rpc.Error {
	if n.usage.protected == 0 {
		return nil
	}
	return rpc.ErrHoldsProtected(n.label())
}

// checkUnlink checks that the caller may take a name of an inode out of a directory. A protected
// file may lose a name in the trash, because it also has a live one.
func (t *txn) checkUnlink(dir, n *inode) *rpc.Error {
	if err := cmp.Or(t.caller.requireRemove(dir, n), dir.mustBeUnprotected()); err != nil {
		return err
	}
	if n.isProtected() && t.tree.isLive(dir) {
		return n.mustBeUnprotected()
	}
	return nil
}

// mustAllowAttrChange lets an append-only inode have both times set to now, as by touch.
func (n *inode) mustAllowAttrChange(change *rpc.AttrChange) *rpc.Error {
	if change.Mode == nil && change.Uid == nil && change.Gid == nil && change.AtimeNow && change.MtimeNow {
		return n.mustBeMutable()
	}
	return n.mustBeUnprotected()
}

// checkProtectedCommit checks a commit that changes the contents of a protected file.
func (t *txn) checkProtectedCommit(file *inode, l *lease, request *rpc.Commit) *rpc.Error {
	if file.immutable || l.rewrite || request.Size != nil && *request.Size < file.size {
		return file.mustBeUnprotected()
	}
	last := t.extents.last(file.pieces)
	for _, splice := range request.Splices {
		if splice.GetStart() < file.size && !lengthens(splice, last, file.size) {
			return file.mustBeUnprotected()
		}
	}
	return nil
}

// lengthens says that a splice replaces a file's last extent with one that has the same bytes,
// and then more. The extent must end the file, or the splice would fill a hole.
func lengthens(splice *rpc.Splice, last piece, size uint64) bool {
	if len(splice.GetExtents()) == 0 || splice.GetStart() != last.offset || last.end() != size {
		return false
	}
	joined := splice.Extents[0]
	return joined.GetOffset() == last.offset && joined.GetBlock() == last.id && joined.GetBlockOffset() == last.blockOffset &&
		joined.GetLength() > last.length
}
