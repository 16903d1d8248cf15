package client

// MemoryUsed returns how many bytes the client's readers and writers hold.
func (c *Client) MemoryUsed() int64 { return c.files.MemoryUsed() }

// IsIdle says whether the client has forgotten every file.
func (c *Client) IsIdle() bool { return c.files.IsEmpty() }

// Requests returns how many requests the client has made of the namenode.
func (c *Client) Requests() uint64 { return c.session.Requests() }
