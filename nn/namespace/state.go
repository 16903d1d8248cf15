// Package namespace is the namenode's state: a deterministic machine with no
// lock, clock, randomness or I/O.
package namespace

import (
	"io"
	"iter"

	"dfs/internal/settings"
	"dfs/rpc"
)

// BlockState says whether a block may still grow.
type BlockState uint8

// The states of a block.
const (
	Open   BlockState = iota // a writer may be appending
	Closed                   // whole, and may be reopened
	Sealed                   // will never grow
)

// Fate is what the log says of a block id.
type Fate uint8

// The fates of a block id.
const (
	Unknown Fate = iota // no logged epoch made it: keep its replicas
	Live
	Freed // made, and no longer referred to: the proof on which replicas are deleted
)

// Block is what the log knows of a block. Its codings are shared: do not change them.
type Block struct {
	ID, Length  uint64
	State       BlockState
	Replication int
	Coding      *rpc.Coding // as stored; nil for replicas
	WantCoding  *rpc.Coding
	ShardCRCs   []uint32
}

// BlockChange says that an edit made, changed or freed a block.
type BlockChange struct {
	Block   Block
	Freed   bool
	Holders []string // named by the commit, if one made the change
}

// State is the namespace. Apply, TakeChanges and Clone need it to themselves;
// the other methods change nothing, and may run together.
type State struct{}

// New returns the state before the first edit, which must be a NewEpoch.
func New() *State { return &State{} }

// Read loads what WriteTo wrote.
func Read(r io.Reader) (*State, error) { return New(), nil }

// Clone returns, in constant time, a copy that later edits leave alone.
func (s *State) Clone() *State { return s }

// WriteTo writes an image.
func (s *State) WriteTo(w io.Writer) (int64, error) { return 0, nil }

// Apply makes the edit at an index of the log. The reply is the caller's own.
func (s *State) Apply(index uint64, edit *rpc.Edit) *rpc.Reply { return &rpc.Reply{} }

// Query answers a request that is not a change.
func (s *State) Query(request *rpc.Request) *rpc.Reply { return &rpc.Reply{} }

// TakeChanges returns what edits have done to blocks since the last call, in order.
func (s *State) TakeChanges() []BlockChange { return nil }

// Block looks up a block id.
func (s *State) Block(id uint64) (Block, Fate) { return Block{}, Unknown }

// Blocks yields the live blocks whose id is at least from, in order.
func (s *State) Blocks(from uint64) iter.Seq[Block] { return func(func(Block) bool) {} }

// BlockCount returns the number of live blocks.
func (s *State) BlockCount() uint64 { return 0 }

// ChoresDue says whether a Chores edit at that time would have work.
func (s *State) ChoresDue(now int64) bool { return false }

// Sessions yields the ids of the live sessions.
func (s *State) Sessions() iter.Seq[uint64] { return func(func(uint64) bool) {} }

// Session returns who started a live session.
func (s *State) Session(id uint64) (principal string, ok bool) { return "", false }

// Cluster returns the cluster's id, which is empty before the first edit.
func (s *State) Cluster() string { return "" }

// Secret returns what signs block tokens.
func (s *State) Secret() rpc.Secret { return nil }

// Settings returns the settings that were changed. The map never changes.
func (s *State) Settings() settings.Values { return nil }

// Epoch returns the latest epoch.
func (s *State) Epoch() uint32 { return 0 }

// Lineage returns the lineage of the last accepted restore.
func (s *State) Lineage() uint64 { return 0 }

// NeedsEpoch says that the epoch's block ids are nearly used up.
func (s *State) NeedsEpoch() bool { return false }

// Knows says whether a position that a datanode saw is in this log's past.
func (s *State) Knows(seen *rpc.Position) bool { return true }

// Record returns a copy of a value of the registry.
func (s *State) Record(table, key string) ([]byte, bool) { return nil, false }

// Records yields copies of the values of a table of the registry, by key.
func (s *State) Records(table string) iter.Seq2[string, []byte] {
	return func(func(string, []byte) bool) {}
}

// Usage returns what the live tree and the trash hold.
func (s *State) Usage() (live, trash *rpc.Usage) { return &rpc.Usage{}, &rpc.Usage{} }
