package client

// MemoryUsed returns how many bytes the client's readers and writers hold.
func (c *Client) MemoryUsed() int64 { return c.files.memory.Used() }

// IsIdle says whether the client has forgotten every file.
func (c *Client) IsIdle() bool { return c.files.isEmpty() }

// Requests returns how many requests the client has made of the namenode.
func (c *Client) Requests() uint64 {
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	return c.session.lastID
}
