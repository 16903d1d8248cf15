package shell

import (
	"cmp"
	"errors"
	"strings"
	"syscall"

	"dfs/internal/xattrtext"
)

// checkXattrArguments wants one path, and a name that dfs can store.
func (c *call) checkXattrArguments(name string) error {
	switch {
	case len(c.args) == 0:
		return misuse("<path> is missing.")
	case len(c.args) > 1:
		return misuse("Too many arguments.")
	case !c.flags.has("d") && !strings.HasPrefix(name, "user."):
		return misuse("An XAttr name must be prefixed with user, followed by a '.'")
	}
	return nil
}

func (c *call) getfattr() error {
	encode := xattrtext.Encoder(cmp.Or(c.flags["e"], "text"))
	if encode == nil {
		return misuse("Invalid/unsupported encoding option specified: %s", c.flags["e"])
	}
	if !c.flags.has("d") && !c.flags.has("n") {
		return misuse("Must specify '-n name' or '-d' option.")
	}
	if err := c.checkXattrArguments(c.flags["n"]); err != nil {
		return err
	}
	return c.each(c.args, c.tree(c.flags.has("R"), func(it item) error {
		c.say("# file: %s", it.shown)
		all, err := c.chosenXattrs(it)
		for _, x := range all {
			if len(x.value) == 0 {
				c.say("%s", x.name)
			} else {
				c.say("%s=%s", x.name, encode(x.value))
			}
		}
		return err
	}))
}

func (c *call) chosenXattrs(it item) ([]xattr, error) {
	if c.flags.has("d") {
		return it.volume.xattrs(it)
	}
	value, err := c.dfs.GetXattr(c.ctx, it.path, c.flags["n"])
	if errors.Is(err, syscall.ENODATA) {
		err = failure("At least one of the attributes provided was not found.")
	}
	if err != nil {
		return nil, err
	}
	return []xattr{{c.flags["n"], value}}, nil
}

func (c *call) setfattr() error {
	value, err := xattrtext.Decode(c.flags["v"])
	switch {
	case err != nil:
		return err
	case c.flags.has("n") && c.flags.has("x"):
		return misuse("Can not specify both '-n name' and '-x name' option.")
	case !c.flags.has("n") && !c.flags.has("x"):
		return misuse("Must specify '-n name' or '-x name' option.")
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
			return failure("No matching attributes found for remove operation")
		}
		return err
	})
}
