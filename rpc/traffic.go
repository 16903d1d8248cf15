package rpc

// Since returns what was done after an earlier count. A count that has gone down
// began again, as it does with a new leader.
func (t *Traffic) Since(earlier *Traffic) *Traffic {
	grown := func(now, before uint64) uint64 {
		if now < before {
			return now
		}
		return now - before
	}
	return &Traffic{
		Queries:      grown(t.GetQueries(), earlier.GetQueries()),
		Changes:      grown(t.GetChanges(), earlier.GetChanges()),
		ReadBytes:    grown(t.GetReadBytes(), earlier.GetReadBytes()),
		WrittenBytes: grown(t.GetWrittenBytes(), earlier.GetWrittenBytes()),
	}
}

// Effort ranks clients. A request weighs about as much as moving 64 KiB.
func (t *Traffic) Effort() uint64 {
	return (t.GetQueries()+t.GetChanges())<<16 + t.GetReadBytes() + t.GetWrittenBytes()
}
