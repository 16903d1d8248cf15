package shell

import (
	"errors"
	"slices"
	"syscall"

	localxattr "github.com/pkg/xattr"

	"dfs/gateway/hadoop"
	"dfs/internal/access"
	"dfs/internal/printable"
	"dfs/rpc"
)

// hadoopView has no user of its own, so that every name is this machine's.
func (c *invocation) hadoopView() *hadoop.FileSystem { return hadoop.New(c.dfs, new(rpc.Credential)) }

func (c *invocation) getfacl() error {
	view := c.hadoopView()
	return c.each(c.args, c.recursively(c.flags.has("R"), func(it item) error {
		c.printLine("# file: %s\n# owner: %s\n# group: %s", it.shown, c.names.User(it.attr.Uid), c.names.Group(it.attr.Gid))
		if it.attr.Mode&syscall.S_ISVTX != 0 {
			c.printLine("# flags: --%s", printable.Permissions(it.attr.Mode)[8:])
		}
		entries := view.ACLEntries(it.attr)
		for _, e := range entries {
			if effective := e.Effective(entries); effective != e.Rights {
				c.printLine("%s\t#effective:%s", e, effective)
			} else {
				c.printLine("%s", e)
			}
		}
		c.printLine("")
		return nil
	}))
}

var aclOperations = map[string]hadoop.ACLOperation{
	"m": hadoop.ModifyACLEntries, "x": hadoop.RemoveACLEntries, "-set": hadoop.SetACL, "k": hadoop.RemoveDefaultACL, "b": hadoop.RemoveACL,
}

func (c *invocation) setfacl() (err error) {
	var chosen []hadoop.ACLOperation
	for flag, operation := range aclOperations {
		if c.flags.has(flag) {
			chosen = append(chosen, operation)
		}
	}
	if len(chosen) != 1 {
		return usageErrorf("Give exactly one of -b, -k, -m, -x and --set.")
	}
	operation := chosen[0]
	var entries []hadoop.ACLEntry
	if operation.TakesEntries() {
		if len(c.args) < 2 {
			return usageErrorf("Missing either <acl_spec> or <path>")
		}
		if entries, err = hadoop.ParseACL(c.shift(), operation != hadoop.RemoveACLEntries); err != nil {
			return usageErrorf("%s", describe(err))
		}
	}
	view, deep := c.hadoopView(), c.flags.has("R")
	forFiles := slices.DeleteFunc(slices.Clone(entries), func(e hadoop.ACLEntry) bool { return deep && e.Default })
	return c.each(c.args, c.recursively(deep, func(it item) error {
		switch {
		case it.isDir():
			return view.ChangeACL(c.ctx, it.ref(), operation, entries)
		case it.isSymlink() && it.depth > 0, operation.TakesEntries() && len(forFiles) == 0:
			return nil
		}
		return view.ChangeACL(c.ctx, it.ref(), operation, forFiles)
	}))
}

// aclMark returns the + by which a listing shows that a file has an ACL, or a space.
func (it item) aclMark() string {
	if access.FileOf(it.attr).HasACL() {
		return "+"
	}
	return " "
}

// permissions returns a file's mode, owners and ACLs. A local file's attributes lack the ACLs.
func (it item) permissions() (access.File, error) {
	file := access.FileOf(it.attr)
	if it.volume != (disk{}) {
		return file, nil
	}
	acl, err := localACL(it.path, rpc.ACLXattr)
	if err == nil && it.isDir() {
		file.DefaultACL, err = localACL(it.path, rpc.DefaultACLXattr)
	}
	return file.WithACL(acl), err
}

func localACL(path, attribute string) (access.ACL, error) {
	value, err := localxattr.Get(path, attribute)
	if errors.Is(err, syscall.ENODATA) || errors.Is(err, syscall.ENOTSUP) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	acl, refusal := access.DecodeACL(value)
	if refusal != nil {
		return "", refusal
	}
	return acl, nil
}

func (d descriptor) setACLs(like access.File) error {
	err := d.setXattr(xattr{rpc.ACLXattr, []byte(like.WholeACL())})
	if err == nil && like.Mode&syscall.S_IFMT == syscall.S_IFDIR {
		err = d.setXattr(xattr{rpc.DefaultACLXattr, []byte(like.DefaultACL)})
	}
	return err
}

func (n inode) setACLs(like access.File) error {
	_, err := n.dfs.ByRef().SetACL(n.ctx, &rpc.SetACL{Ref: n.ref, Acl: []byte(like.WholeACL()), DefaultAcl: []byte(like.DefaultACL)})
	return err
}
