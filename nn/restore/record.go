// Package restore keeps an old edit log from harming a cluster that has a newer one.
//
// A log that was restored from a backup starts unaccepted: a newer log may exist, and must
// still be able to take the cluster back. An old copy of a folder that was put back by hand has
// no such mark, but the datanodes show that it is old. In both cases the leader is provisional.
//
// Invariants:
//   - A provisional leader serves reads. It gives out nothing that other machines would keep:
//     no position, revocation, list of namenodes or certificate.
//   - A restore is accepted without an admin only if no datanode has seen a later change.
//
// Record is what the log says, Check is what the datanodes have told the leader, and
// Acceptor ends the provisional state.
package restore

import (
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/internal/random"
	"dfs/nn/replicated"
	"dfs/rpc"
)

// Table has one record, under LatestKey, in a log that was ever restored.
const (
	Table     replicated.Table[*rpc.Restore] = "restores"
	LatestKey string                         = "latest"
)

func newRestore() *rpc.Restore {
	return &rpc.Restore{Time: time.Now().UnixNano(), Salt: random.Bytes(16)}
}

// MarkEdit returns the encoded edit that marks a log as restored and unaccepted.
func MarkEdit() ([]byte, error) {
	record, err := proto.Marshal(newRestore())
	if err != nil {
		return nil, err
	}
	put := &rpc.PutRecord{Table: string(Table), Key: LatestKey, Value: record}
	return proto.Marshal(&rpc.Edit{Time: time.Now().UnixNano(), Op: &rpc.Edit_PutRecord{PutRecord: put}})
}

// Record caches the log's record of its latest restore, so that reading it takes no lock.
type Record struct{ latest atomic.Pointer[rpc.Restore] }

// Load must be called whenever Table has changed.
func (r *Record) Load(state *replicated.State) { r.latest.Store(Table.Get(state, LatestKey)) }

// Latest returns nil if the log was never restored. Do not change the result.
func (r *Record) Latest() *rpc.Restore { return r.latest.Load() }

// Unaccepted says whether the log comes from a restore that is not yet accepted.
func (r *Record) Unaccepted() bool {
	restore := r.Latest()
	return restore != nil && !restore.Accepted
}

// MayBeRevoked says whether a credential that was issued at that time may have been revoked in
// the changes that a restore has lost. That is so until a datanode has told what is revoked.
// The restore may be dated by a clock that is behind, so its date counts only once it is accepted.
func (r *Record) MayBeRevoked(issued int64) bool {
	restore := r.Latest()
	return restore != nil && !restore.Informed && (!restore.Accepted || issued <= restore.Time)
}
