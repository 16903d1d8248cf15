package shell

import (
	"cmp"
	"errors"
	"strings"
	"syscall"

	"dfs/internal/xattrtext"
)

// checkXattrArguments requires one path, and a name that dfs can store.
func (c *invocation) checkXattrArguments(name string) error {
	switch {
	case len(c.args) == 0:
		return usageErrorf("<path> is missing.")
	case len(c.args) > 1:
		return usageErrorf("Too many arguments.")
	case !c.flags.has("d") && !strings.HasPrefix(name, "user."):
		return usageErrorf("An XAttr name must be prefixed with user, followed by a '.'")
	}
	return nil
}

func (c *invocation) getfattr() error {
	encode := xattrtext.Encoder(cmp.Or(c.flags["e"], "text"))
	if encode == nil {
		return usageErrorf("Invalid/unsupported encoding option specified: %s", c.flags["e"])
	}
	if !c.flags.has("d") && !c.flags.has("n") {
		return usageErrorf("Must specify '-n name' or '-d' option.")
	}
	if err := c.checkXattrArguments(c.flags["n"]); err != nil {
		return err
	}
	return c.each(c.args, c.recursively(c.flags.has("R"), func(it item) error {
		c.printLine("# file: %s", it.shown)
		all, err := c.chosenXattrs(it)
		for _, x := range all {
			if len(x.value) == 0 {
				c.printLine("%s", x.name)
			} else {
				c.printLine("%s=%s", x.name, encode(x.value))
			}
		}
		return err
	}))
}

func (c *invocation) chosenXattrs(it item) ([]xattr, error) {
	if c.flags.has("d") {
		return it.volume.xattrs(it)
	}
	value, err := c.dfs.ByRef().GetXattr(c.ctx, it.ref(), c.flags["n"])
	if errors.Is(err, syscall.ENODATA) {
		err = hadoopError("At least one of the attributes provided was not found.")
	}
	if err != nil {
		return nil, err
	}
	return []xattr{{c.flags["n"], value}}, nil
}

func (c *invocation) setfattr() error {
	value, err := xattrtext.Decode(c.flags["v"])
	switch {
	case err != nil:
		return err
	case c.flags.has("n") && c.flags.has("x"):
		return usageErrorf("Can not specify both '-n name' and '-x name' option.")
	case !c.flags.has("n") && !c.flags.has("x"):
		return usageErrorf("Must specify '-n name' or '-x name' option.")
	}
	name := c.flags["n"] + c.flags["x"]
	if err := c.checkXattrArguments(name); err != nil {
		return err
	}
	return c.each(c.args, func(it item) error {
		if c.flags.has("n") {
			return c.setXattr(it.ref(), xattr{name, value})
		}
		err := c.dfs.RemoveXattr(c.ctx, it.path, name)
		if errors.Is(err, syscall.ENODATA) {
			return hadoopError("No matching attributes found for remove operation")
		}
		return err
	})
}
