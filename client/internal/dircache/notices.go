package dircache

import (
	"dfs/rpc"
)

// Obey changes the cache as the leader says.
func (c *Cache) Obey(notices *rpc.Notices) {
	c.nodes.learn(notices.Datanodes)
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.now()
	for _, notice := range notices.Notices {
		switch kind := notice.Kind.(type) {
		case *rpc.Notice_Delegation:
			c.store.update(kind.Delegation, now)
		case *rpc.Notice_File:
			c.store.updateKnownFile(kind.File, now)
		case *rpc.Notice_Recall:
			if c.store.drop(kind.Recall) {
				c.recalls++
				c.timer.usedAt = 0 // what is left must show again that it is worth renewing
			}
		default: // a recall of all, or a notice that this version does not know
			c.store = newStore(c.store.limit)
		}
	}
	c.seen += uint64(len(notices.Notices))
	c.evicted = append(c.evicted, c.store.evict()...)
	if !c.leaving {
		c.timer.renewed = max(c.timer.renewed, instant(notices.Renewed))
	}
}

// Report returns what the message that is about to be sent must tell the leader, or nil.
func (c *Cache) Report() *rpc.HolderReport {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.seen == c.reported && !c.timer.due && !c.leaving {
		return nil
	}
	report := &rpc.HolderReport{Seen: c.seen, Evicted: c.evicted, Leaving: c.leaving}
	if c.timer.due && !c.leaving {
		c.timer.asked = c.now()
		report.Renew = int64(c.timer.asked)
	}
	c.reported, c.evicted, c.timer.due = c.seen, nil, false
	return report
}

// Forget drops all that came on a stream that has ended.
func (c *Cache) Forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.store, c.users = newStore(c.store.limit), users{}
	c.endedStreams++
	c.timer.renewed, c.timer.asked = 0, 0
	c.seen, c.reported, c.evicted = 0, 0, nil
}
