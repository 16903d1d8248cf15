package replicated

import (
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/nn/namespace"
	"dfs/rpc"
)

// The registry holds the logged records that are not files, such as certificates. Each feature
// declares its own tables and keys. Their names are logged, so they never change.

// Committer logs edits, and waits until they have been applied.
type Committer interface {
	Commit(edits ...*rpc.Edit) error
}

func commitRecord(log Committer, record *rpc.PutRecord) error {
	return log.Commit(&rpc.Edit{Op: &rpc.Edit_PutRecord{PutRecord: record}})
}

func (s *State) record(table, key string) ([]byte, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.namespace.Record(table, key)
}

// Table is a table of the registry whose values are messages of one type.
type Table[M proto.Message] string

// Datanodes has a record for each datanode that has registered, by name.
const Datanodes Table[*rpc.DatanodeRecord] = "datanodes"

func (Table[M]) decode(value []byte) M {
	var none M
	record := none.ProtoReflect().New().Interface().(M)
	if err := proto.Unmarshal(value, record); err != nil {
		panic(err) // Put wrote the value, and the log's checksums were right
	}
	return record
}

// Get returns a copy of a record, or nil if there is none.
func (t Table[M]) Get(s *State, key string) (record M) {
	if value, ok := s.record(string(t), key); ok {
		return t.decode(value)
	}
	return record
}

// All returns a copy of each record.
func (t Table[M]) All(s *State) []M {
	return View(s, func(state *namespace.State) (records []M) {
		for _, value := range state.Records(string(t)) {
			records = append(records, t.decode(value))
		}
		return records
	})
}

// Keys returns the key of each record.
func (t Table[M]) Keys(s *State) []string {
	return View(s, func(state *namespace.State) (keys []string) {
		for key := range state.Records(string(t)) {
			keys = append(keys, key)
		}
		return keys
	})
}

// Put logs a record that does not expire.
func (t Table[M]) Put(log Committer, key string, record M) error {
	return t.PutUntil(log, key, record, time.Unix(0, 0))
}

// PutUntil logs a record that expires at a time of the agreed clock. The record is removed
// once the steady clock has run for that long.
func (t Table[M]) PutUntil(log Committer, key string, record M, expires time.Time) error {
	value, err := proto.Marshal(record)
	if err != nil {
		return err
	}
	return commitRecord(log, &rpc.PutRecord{Table: string(t), Key: key, Value: value, Expires: expires.UnixNano()})
}

// Remove fails with NOT_FOUND if there is no such record.
func (t Table[M]) Remove(log Committer, key string) error {
	return commitRecord(log, &rpc.PutRecord{Table: string(t), Key: key, Remove: true})
}

// RemoveIfPresent is Remove for a record that may have expired.
func (t Table[M]) RemoveIfPresent(log Committer, key string) error {
	if err := t.Remove(log, key); rpc.CodeOf(err) != rpc.Code_NOT_FOUND {
		return err
	}
	return nil
}

// ChangedBy says whether an edit puts or removes a record of the table.
func (t Table[M]) ChangedBy(edit *rpc.Edit) bool { return edit.GetPutRecord().GetTable() == string(t) }

// ClusterKey names a record of which a cluster has only one. Its value is plain bytes, and may be empty.
type ClusterKey string

const clusterTable = "cluster"

// Get returns the value, and whether the record exists.
func (k ClusterKey) Get(s *State) ([]byte, bool) { return s.record(clusterTable, string(k)) }

// Exists says whether the record does.
func (k ClusterKey) Exists(s *State) bool {
	_, exists := k.Get(s)
	return exists
}

// Put logs the record.
func (k ClusterKey) Put(log Committer, value []byte) error {
	return commitRecord(log, &rpc.PutRecord{Table: clusterTable, Key: string(k), Value: value})
}

// Remove fails with NOT_FOUND if the record does not exist.
func (k ClusterKey) Remove(log Committer) error {
	return commitRecord(log, &rpc.PutRecord{Table: clusterTable, Key: string(k), Remove: true})
}

// ChangedBy says whether an edit puts or removes the record.
func (k ClusterKey) ChangedBy(edit *rpc.Edit) bool {
	record := edit.GetPutRecord()
	return record.GetKey() == string(k) && record.Table == clusterTable
}
