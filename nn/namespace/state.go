// Package namespace is the namenode's state: files, directories, blocks, sessions and
// snapshots. It is a state machine with no lock, clock, randomness or I/O.
//
// Its invariants:
//
//   - The same edits give the same state, also across an image. So nothing that
//     is stored depends on the order of a Go map, and the bounds on work never change.
//   - A request is checked whole before it changes anything.
//   - A block lives exactly as long as something refers to it: an extent of a
//     file, present or past, or a lease. Neither block ids nor inode ids are reused.
//   - No edit or query does work that grows with a tree or a file. Such work is
//     a job, which Maintenance edits finish (job.go).
//
// Everything but a small header is packed in the tables of image.go. Each edit or query
// runs in a txn, which is made of parts with one job each: start at txn.go. The files of
// a feature begin with its name: trash, snapshot, quota, lease, lock, session, xattr.
//
// footprint.go tells delegations what each edit and query touched, and viewer.go what they cover.
//
// To add a request, see handlers.go. To add a user.dfs.* attribute, see xattr_dfs.go.
package namespace

import (
	"sync"

	"dfs/nn/btree"
	"dfs/rpc"
)

// State is the namespace. It has no lock of its own. Apply, RollBack, Clone, PathOf and the
// Take methods need exclusive access. The other methods change nothing, and may run together.
type State struct {
	header
	tables [tableCount]*btree.Tree

	workLimit int           // the budget of each edit and query, in records
	changes   []BlockChange // until TakeChanges
	expired   []Expired     // until TakeExpired
	writer    *txn          // reused by every Apply
	edits     uint64        // counts the uses of writer, so that queries notice changes
	readers   sync.Pool     // of the txns of queries
}

// standardWorkLimit is one or two milliseconds of work. What an edit does depends on it, so it never changes.
const standardWorkLimit = 1024

// New returns the state before the first edit, which must be a NewEpoch.
func New() *State {
	s := &State{header: header{level: rpc.FirstLevel}, workLimit: standardWorkLimit}
	for i := range s.tables {
		s.tables[i] = btree.New()
	}
	return s
}

// Clone returns, in constant time, a copy that later edits leave alone.
func (s *State) Clone() *State {
	clone := &State{header: s.header, workLimit: s.workLimit}
	for i, table := range s.tables {
		clone.tables[i] = table.Clone()
	}
	return clone
}

// Cluster returns the cluster's id, which is empty before the first edit.
func (s *State) Cluster() string { return s.cluster }

// Secret returns the key that signs block tokens.
func (s *State) Secret() rpc.Secret { return rpc.Secret(s.secret) }

// Index returns the log index of the last edit that was applied.
func (s *State) Index() uint64 { return s.index }
