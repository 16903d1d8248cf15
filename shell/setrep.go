package shell

import (
	"strconv"
	"time"

	"dfs/rpc"
)

const (
	replicaPoll = 100 * time.Millisecond
	pollsPerDot = 100
)

func (c *invocation) setrep() error {
	wanted, err := number(c.shift(), 16)
	if err != nil {
		c.printError("Illegal replication, a positive integer expected")
		return err
	}
	if wanted < 1 {
		return usageErrorf("replication must be >= 1")
	}
	var awaited []item
	err = c.each(c.args, c.recursively(true, func(it item) error {
		if !it.isFile() {
			return nil
		}
		if it.attr.Coding != nil {
			c.printLine("Did not set replication for: %s, because it's an erasure coded file.", it.shown)
			return nil
		}
		if err := c.setXattr(it.ref(), xattr{rpc.ReplicationXattr, strconv.AppendInt(nil, wanted, 10)}); err != nil {
			return err
		}
		c.printLine("Replication %d set: %s", wanted, it.shown)
		if c.flags.has("w") {
			awaited = append(awaited, it)
		}
		return nil
	}))
	if err != nil {
		return err
	}
	return c.visitAll(awaited, func(it item) error { return c.awaitReplicas(it, int(wanted)) })
}

// awaitReplicas waits until no block of a file has fewer replicas than it wants. It
// does not wait for extra replicas to be deleted, as a snapshot may keep them for ever.
func (c *invocation) awaitReplicas(file item, wanted int) error {
	c.print("Waiting for "+file.shown+" ...", "")
	for polls := 0; ; polls++ {
		value, err := c.dfs.GetXattr(c.ctx, file.path, rpc.ReplicasXattr)
		if live, _ := strconv.Atoi(string(value)); live >= wanted {
			c.printLine(" done")
			return nil
		}
		if polls%pollsPerDot == 0 {
			c.print(".", "")
		}
		if err == nil {
			err = c.pause(replicaPoll)
		}
		if err != nil {
			c.printLine("")
			return err
		}
	}
}
