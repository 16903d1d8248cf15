// Package namespace is the namenode's state: files, directories, blocks, sessions
// and snapshots, as a machine with no lock, clock, randomness or I/O.
//
// Its invariants:
//
//   - The same edits give the same state, also across an image. So nothing that
//     is stored depends on the order of a Go map, and the bounds on work are
//     part of the log's meaning.
//   - A request is checked whole before it changes anything.
//   - A block lives exactly as long as something refers to it: an extent of a
//     file, present or past, or a lease. Neither block ids nor inode ids are reused.
//   - No edit or query does work that grows with a tree or a file. What would is
//     a job, which Maintenance edits finish (maintain.go).
//
// Everything but a small header is packed in the tables of image.go. An edit or a
// query decodes what it needs into a txn.
package namespace

import (
	"sync"

	"dfs/nn/btree"
	"dfs/rpc"
)

// State is the namespace. Apply, Clone and the Take methods need it to themselves;
// the other methods change nothing, and may run together.
type State struct {
	header
	tables [tableCount]*btree.Tree

	workLimit int           // the budget of each edit and query, in records
	changes   []BlockChange // not yet taken
	expired   []Expired     // not yet taken
	writer    *txn          // reused by every Apply
	edits     uint64        // counts the writer's uses
	readers   sync.Pool     // of the txns of queries
}

// standardWorkLimit is a millisecond or two of work.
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

// Secret returns what signs block tokens.
func (s *State) Secret() rpc.Secret { return rpc.Secret(s.secret) }

// Index returns the log index of the last edit that was applied.
func (s *State) Index() uint64 { return s.index }
