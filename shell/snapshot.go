package shell

import (
	"time"

	"dfs/client"
)

// onSnapshotDir does something to the directory that the first argument names.
func (c *call) onSnapshotDir(do visitor) error {
	dir, err := c.expandOne(c.args[0], lookup{follow: true})
	if err == nil {
		err = dir.mustBeDir()
	}
	if err != nil {
		return err
	}
	return dir.blame(do(dir))
}

func (c *call) createSnapshot() error {
	name := time.Now().Format("s20060102-150405.000")
	switch len(c.args) {
	case 0:
		return misuse("<snapshotDir> is missing.")
	case 1:
	case 2:
		name = c.args[1]
	default:
		return misuse("Too many arguments.")
	}
	return c.onSnapshotDir(func(dir item) error {
		if err := c.dfs.CreateSnapshot(c.ctx, dir.path, name); err != nil {
			return snapshotError(dir, name, err)
		}
		c.say("Created snapshot %s", client.SnapshotPath(dir.path, name))
		return nil
	})
}

func (c *call) deleteSnapshot() error {
	if len(c.args) != 2 {
		return misuse("Incorrect number of arguments.")
	}
	return c.onSnapshotDir(func(dir item) error {
		if err := c.dfs.DeleteSnapshot(c.ctx, dir.path, c.args[1]); err != nil {
			return snapshotError(dir, c.args[1], err)
		}
		c.say("Deleted snapshot %s under %s", c.args[1], dir.uri())
		return nil
	})
}

func (c *call) renameSnapshot() error {
	if len(c.args) != 3 {
		return misuse("Incorrect number of arguments.")
	}
	return c.onSnapshotDir(func(dir item) error {
		old, name := c.args[1], c.args[2]
		if err := c.dfs.RenameSnapshot(c.ctx, dir.path, old, name); isAbsent(err) {
			return snapshotError(dir, old, err)
		} else if err != nil {
			return snapshotError(dir, name, err)
		}
		c.say("Renamed snapshot %s to %s under %s", old, name, dir.uri())
		return nil
	})
}

func snapshotError(dir item, name string, err error) error {
	return item{shown: client.SnapshotPath(dir.shown, name)}.blame(err)
}
