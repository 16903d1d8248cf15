package shell

import (
	"errors"
	"os"
	"syscall"
	"time"

	"dfs/client"
	"dfs/rpc"
)

// The commands that make empty things, or cut files.

func (c *invocation) mkdir() error {
	return c.visitAll(c.expandAll(c.args, lookup{follow: true}), func(it item) error {
		switch {
		case it.isDir() && !c.flags.has("p"):
			return syscall.EEXIST
		case it.exists():
			return it.mustBeDir()
		case c.flags.has("p"):
			return c.makeDirectory(it.path, true)
		}
		err := c.makeDirectory(it.path, false)
		if errors.Is(err, syscall.ENOENT) {
			parent, _ := it.parent()
			return parent.wrapError(err)
		}
		return err
	})
}

func (c *invocation) makeDirectory(name string, parents bool) error {
	mode := c.defaults.dirMode()
	return c.dfs.MkdirWith(c.ctx, name, client.MkdirOptions{Mode: mode.bits, Umask: mode.umask, Parents: parents})
}

// createEmpty makes a missing file, and leaves one that has just appeared as it is.
func (c *invocation) createEmpty(it item) error {
	if _, err := it.parentForCreate(); err != nil {
		return err
	}
	file, err := c.dfs.OpenAt(c.ctx, client.PathRef(it.path), c.newFile(os.O_CREATE))
	if err != nil {
		return err
	}
	return file.Close()
}

func (c *invocation) touchz() error {
	return c.visitAll(c.expandAll(c.args, lookup{follow: true}), func(it item) error {
		switch {
		case !it.exists():
			return c.createEmpty(it)
		case it.isDir():
			return syscall.EISDIR
		case it.attr.Size > 0:
			return hadoopErrorf("`%s': Not a zero-length file", it.shown)
		}
		return c.setAttr(it.ref(), &rpc.AttrChange{AtimeNow: true, MtimeNow: true})
	})
}

func (c *invocation) touch() error {
	access, modification := c.flags.has("a") || !c.flags.has("m"), c.flags.has("m") || !c.flags.has("a")
	change := &rpc.AttrChange{AtimeNow: access, MtimeNow: modification}
	if c.flags.has("t") {
		moment, err := time.ParseInLocation("20060102:150405", c.flags["t"], time.Local)
		if err != nil || !time.Unix(0, moment.UnixNano()).Equal(moment) {
			return usageErrorf("Unable to parse the specified timestamp %s. The expected format is yyyyMMdd:HHmmss", c.flags["t"])
		}
		change = new(rpc.AttrChange)
		if access {
			change.Atime = new(moment.UnixNano())
		}
		if modification {
			change.Mtime = new(moment.UnixNano())
		}
	}
	return c.visitAll(c.expandAll(c.args, lookup{follow: true}), func(it item) error {
		if !it.exists() && c.flags.has("c") {
			_, err := it.parentForCreate()
			return err
		}
		if !it.exists() {
			if err := c.createEmpty(it); err != nil || !c.flags.has("t") {
				return err
			}
		}
		return c.setAttr(client.PathRef(it.path), change)
	})
}

func (c *invocation) truncate() error {
	length, err := number(c.shift(), 64)
	if err != nil {
		c.printError("Illegal length, a non-negative integer expected")
		return err
	}
	if length < 0 {
		return usageErrorf("length must be >= 0")
	}
	return c.each(c.args, func(it item) error {
		if err := it.mustNotBeDir(); err != nil {
			return err
		}
		if uint64(length) > it.attr.Size {
			return usageErrorf("Cannot truncate to a larger file size. Current size: %d, truncate size: %d.", it.attr.Size, length)
		}
		_, err := c.dfs.TruncateAt(c.ctx, it.ref(), client.PathRef(it.path), length)
		if err == nil {
			c.printLine("Truncated %s to length: %d", it.shown, length)
		}
		return err
	})
}
