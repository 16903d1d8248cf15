// Package prefetch fetches small files before they are read, and keeps their bytes until then.
//
//   - Cache is what readers call. It starts the fetches, one request to each datanode.
//   - policy decides when to fetch a file's neighbours, and how many. It does no I/O.
//   - store holds the entries: ranges of blocks that have arrived, or are on their way.
//
// Invariants:
//
//   - An entry is found by its block and range, and a byte of a block never changes. So no
//     entry goes stale, and a wrong answer from Neighbours only wastes a fetch.
//   - Bytes go only to a reader whose own extent has a location, which the namenode gives only
//     to those who may read the file.
//   - A fetch is never repeated and never fails a read. A reader that gets nothing here asks the datanodes.
//   - Only entries that have arrived hold memory, and all of it can be freed at once.
package prefetch

import "dfs/rpc"

// File is a small file whose layout the client knows. Nobody changes Layout.
type File struct {
	Inode, Directory uint64
	Layout           *rpc.Layout
}

// Neighbours says which small files lie beside a file. Its methods never wait for the
// network, and are called with no lock held. Their answers are hints, and may be out of date.
type Neighbours interface {
	// Directory returns the directory of a file, or 0 if none is known. It is called
	// for each small file that is read, so it must be cheap.
	Directory(inode uint64) uint64
	// Neighbours returns up to limit other files of a file's directory in name order: those after the
	// file, then those before it. With beyond, it adds those that a walk of the tree would come to next.
	Neighbours(inode uint64, limit int, beyond bool) []File
}

// MaxFile is the size of the largest file that is fetched.
const MaxFile = 128 << 10

// Stats counts what a Cache has done since it was made.
type Stats struct {
	Hits    uint64 // small files that had been asked for when a descriptor first read them
	Misses  uint64 // small files that had not
	Fetched uint64 // bytes
	Unused  uint64 // fetched bytes that were dropped before any read wanted them
}
