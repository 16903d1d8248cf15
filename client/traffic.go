package client

import "dfs/rpc"

// Transferred returns how many bytes the client has read from datanodes, and sent
// to them. A byte that is sent counts once, however many replicas it gets.
func (c *Client) Transferred() (read, written uint64) {
	return c.session.meter.Read.Load(), c.session.meter.Written.Load()
}

// Connected returns nil while the client has a stream to the leading namenode,
// and otherwise says why it has none.
func (c *Client) Connected() error {
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	if c.session.stream != nil {
		return nil
	}
	return c.session.unreachable()
}

// tellTraffic adds to a batch the bytes that have moved since the last one. The
// session's lock is held.
func (s *session) tellTraffic(batch *rpc.Requests) {
	read, written := s.meter.Read.Load(), s.meter.Written.Load()
	batch.ReadBytes, batch.WrittenBytes = read-s.toldRead, written-s.toldWritten
	s.toldRead, s.toldWritten = read, written
	// While bytes move, the watchdog's pings carry the news, so it must not doze.
	if batch.ReadBytes|batch.WrittenBytes != 0 {
		s.busy.Raise()
	}
}
