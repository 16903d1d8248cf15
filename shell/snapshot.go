package shell

import (
	"time"

	"dfs/client"
)

// onSnapshotDir does something to the directory that the first argument names.
func (c *invocation) onSnapshotDir(do itemFunc) error {
	dir, err := c.expandOne(c.args[0], lookup{follow: true})
	if err == nil {
		err = dir.mustBeDir()
	}
	if err != nil {
		return err
	}
	return dir.wrapError(do(dir))
}

func (c *invocation) createSnapshot() error {
	name := time.Now().Format("s20060102-150405.000")
	switch len(c.args) {
	case 0:
		return usageErrorf("<snapshotDir> is missing.")
	case 1:
	case 2:
		name = c.args[1]
	default:
		return usageErrorf("Too many arguments.")
	}
	return c.onSnapshotDir(func(dir item) error {
		if err := c.dfs.CreateSnapshot(c.ctx, dir.path, name); err != nil {
			return snapshotError(dir, name, err)
		}
		c.printLine("Created snapshot %s", client.SnapshotPath(dir.path, name))
		return nil
	})
}

func (c *invocation) deleteSnapshot() error {
	if len(c.args) != 2 {
		return usageErrorf("Incorrect number of arguments.")
	}
	return c.onSnapshotDir(func(dir item) error {
		if err := c.dfs.DeleteSnapshot(c.ctx, dir.path, c.args[1]); err != nil {
			return snapshotError(dir, c.args[1], err)
		}
		c.printLine("Deleted snapshot %s under %s", c.args[1], dir.uri())
		return nil
	})
}

func (c *invocation) renameSnapshot() error {
	if len(c.args) != 3 {
		return usageErrorf("Incorrect number of arguments.")
	}
	return c.onSnapshotDir(func(dir item) error {
		old, name := c.args[1], c.args[2]
		err := c.dfs.RenameSnapshot(c.ctx, dir.path, old, name)
		if isAbsent(err) {
			return snapshotError(dir, old, err)
		}
		if err != nil {
			return snapshotError(dir, name, err)
		}
		c.printLine("Renamed snapshot %s to %s under %s", old, name, dir.uri())
		return nil
	})
}

func snapshotError(dir item, name string, err error) error {
	return item{shown: client.SnapshotPath(dir.shown, name)}.wrapError(err)
}
