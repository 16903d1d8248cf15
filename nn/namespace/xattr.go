package namespace

import (
	"cmp"
	"slices"
	"strings"

	"dfs/internal/access"
	"dfs/rpc"
)

func init() {
	handle((*txn).setXattr)
	handle((*txn).getXattr)
	handle((*txn).listXattrs)
}

const (
	maxXattrValues = 64 << 10 // of one inode, together
	maxXattrNames  = 64 << 10 // as listxattr returns them
)

type xattr struct{ name, value string }

// xattrList is all the stored attributes of an inode, in name order.
type xattrList []xattr

func (all *xattrList) code(c *codec) {
	list(c, (*[]xattr)(all))
	for i := range *all {
		c.text(&(*all)[i].name)
		c.text(&(*all)[i].value)
	}
}

func (all xattrList) find(name string) (int, bool) {
	return slices.BinarySearchFunc(all, name, func(x xattr, name string) int { return cmp.Compare(x.name, name) })
}

func (all xattrList) fits() bool {
	var names, values int
	for _, x := range all {
		names, values = names+len(x.name)+1, values+len(x.value)
	}
	return names <= maxXattrNames && values <= maxXattrValues
}

// xattrStore keeps the extended attributes, except those of xattr_dfs.go.
type xattrStore struct {
	*env
	history *history
	inodes  *inodeCache
}

func (xs *xattrStore) of(n *inode) (all xattrList) {
	if n.hasXattrs {
		xs.history.getVersion(xattrs, idKey(n.id), n.snapshot, &all)
	}
	return all
}

func (xs *xattrStore) store(n *inode, all xattrList) {
	if !n.hasXattrs && len(all) == 0 {
		return
	}
	xs.inodes.modify(n)
	xs.history.preserve(xattrs, idKey(n.id))
	n.hasXattrs = len(all) > 0
	_, n.hasCapability = all.find(rpc.CapabilityXattr)
	if n.hasXattrs {
		xs.history.setStamped(xattrs, idKey(n.id), &all)
	} else {
		xs.tables[xattrs].Delete(idKey(n.id))
	}
}

func (t *txn) checkXattrName(name string) *rpc.Error {
	switch {
	case len(name) > rpc.MaxNameLength:
		return rpc.Errorf(rpc.Code_NAME_TOO_LONG, "the name of an attribute has %d bytes at most", rpc.MaxNameLength)
	case name == "" || name == "user." || t.level >= 2 && name == "trusted." || strings.IndexByte(name, 0) >= 0:
		return rpc.Errorf(rpc.Code_INVALID, "%q cannot name an attribute", name)
	case isPrivilegedXattr(name) && t.level < 2:
		return rpc.Errorf(rpc.Code_UNSUPPORTED, "%q needs feature level 2: dfs status says what to upgrade", name)
	case !strings.HasPrefix(name, "user.") && !isPrivilegedXattr(name):
		return rpc.Errorf(rpc.Code_UNSUPPORTED, "%q: only user.*, trusted.* and %s are stored as attributes", name, rpc.CapabilityXattr)
	}
	return nil
}

func errNoXattr(name string) *rpc.Error {
	return rpc.Errorf(rpc.Code_NO_XATTR, "there is no attribute %.255q", name)
}

func (t *txn) getXattr(request *rpc.GetXattr) *rpc.Error {
	n, err := t.paths.resolve(request.GetRef())
	if err != nil {
		return err
	}
	name := string(request.GetName())
	if strings.HasPrefix(name, "security.") || rpc.IsTrustedXattr(name) {
		return t.getStoredXattr(n, name) // as on Linux, these do not take the right to read
	}
	if err := t.checkXattrName(name); err != nil {
		return err
	}
	if rpc.IsControlXattr(name) {
		value, err := t.getDFSXattr(n, name)
		t.reply.Value = []byte(value)
		return err
	}
	if err := t.caller.require(n, access.Read); err != nil {
		return err
	}
	return t.getStoredXattr(n, name)
}

func (t *txn) getStoredXattr(n *inode, name string) *rpc.Error {
	all := t.xattrs.of(n)
	i, ok := all.find(name)
	if !ok || !t.caller.maySee(name) {
		return errNoXattr(name)
	}
	t.reply.Value = []byte(all[i].value)
	return nil
}

func (t *txn) listXattrs(request *rpc.ListXattrs) *rpc.Error {
	n, err := t.paths.resolve(request.GetRef())
	if err != nil {
		return err
	}
	for _, x := range t.xattrs.of(n) {
		if t.caller.maySee(x.name) {
			t.reply.Names = append(t.reply.Names, []byte(x.name))
		}
	}
	return nil
}

func (t *txn) setXattr(request *rpc.SetXattr) *rpc.Error {
	n, err := t.paths.resolvePresent(request.GetRef())
	if err != nil {
		return err
	}
	name := string(request.GetName())
	if err := cmp.Or(t.checkXattrName(name), n.mustNotBeTrashFolder(), n.mustBeUnprotected()); err != nil {
		return err
	}
	switch {
	case isPrivilegedXattr(name) && len(request.Value) <= maxXattrValues:
		err = t.setPrivilegedXattr(n, name, request)
	case !n.isDir() && !n.isRegular():
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "only regular files and directories have attributes")
	case !t.caller.StickyAllowsXattrs(n.File):
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "%q is sticky: only its owner may change its attributes", n.name)
	case len(request.Value) > maxXattrValues:
		return rpc.Errorf(rpc.Code_TOO_BIG, "an attribute holds 64 KiB at most")
	case rpc.IsControlXattr(name):
		err = t.setDFSXattr(n, name, strings.TrimSpace(string(request.Value)), request.Remove)
	default:
		err = t.setStoredXattr(n, name, request)
	}
	t.reply.Attr = t.attr(n)
	return err
}

func (t *txn) setStoredXattr(n *inode, name string, request *rpc.SetXattr) *rpc.Error {
	if err := t.caller.require(n, access.Write); err != nil {
		return err
	}
	return t.changeStoredXattr(n, name, request)
}

func (t *txn) changeStoredXattr(n *inode, name string, request *rpc.SetXattr) *rpc.Error {
	all := t.xattrs.of(n)
	switch i, exists := all.find(name); {
	case !exists && (request.Remove || request.MustReplace):
		return errNoXattr(name)
	case request.Remove:
		all = slices.Delete(all, i, i+1)
	case exists && request.MustCreate:
		return errExists(name)
	case exists:
		all[i].value = string(request.Value)
	default:
		all = slices.Insert(all, i, xattr{name, string(request.Value)})
	}
	if !all.fits() {
		return rpc.Errorf(rpc.Code_NO_SPACE, "the attributes of a file hold 64 KiB at most")
	}
	t.inodes.touchCtime(n)
	t.xattrs.store(n, all)
	return nil
}
