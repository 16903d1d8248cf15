// Package prefetch fetches small files before they are read, and keeps their bytes until then.
package prefetch

import "dfs/rpc"

// File is a small file whose layout the client knows. Nobody changes Layout.
type File struct {
	Inode  uint64
	Layout *rpc.Layout
}

// Neighbours says which small files lie beside a file. Its methods never wait for the
// network, and are called with no lock held. Their answers are hints, and may be out of date.
type Neighbours interface {
	// Directory returns the directory of a file, or 0 if none is known. It is called
	// at every read of a small file, so it must be cheap.
	Directory(inode uint64) uint64
	// Neighbours returns the directory of a file, or 0 if none is known, and up to limit other
	// files of it in name order: those after the file, then those before it.
	Neighbours(inode uint64, limit int) (directory uint64, files []File)
}

// MaxFile is the size of the largest file that is fetched.
const MaxFile = 128 << 10

// Stats counts what a Cache has done since it was made.
type Stats struct {
	Hits    uint64 // reads that got fetched bytes
	Misses  uint64 // reads of small files that had to ask a datanode
	Fetched uint64 // bytes
	Unused  uint64 // fetched bytes that were dropped before any read wanted them
}

// Cache holds fetched bytes. A nil Cache holds none.
type Cache struct{}

// Stats returns the counters.
func (c *Cache) Stats() Stats { return Stats{} }
