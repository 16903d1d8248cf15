package namespace

import (
	"bytes"
	"iter"

	"dfs/rpc"
)

// env is what every part of a txn shares: the state's rows, and the edit or query at hand.
type env struct {
	*State
	now     int64 // the edit's time; 0 in a query
	session uint64
	caller  caller
	reply   *rpc.Reply
	budget  int // how many more records jobs and scans may handle
	// footprint notes what the edit or query has read and changed.
	footprint Footprint

	decoder, encoder codec
}

func (e *env) decode(data []byte, r record) {
	e.decoder = reader(data)
	r.code(&e.decoder)
}

// encode returns bytes that are valid until the next call.
func (e *env) encode(r record) []byte {
	e.encoder.data = e.encoder.data[:0]
	r.code(&e.encoder)
	return e.encoder.data
}

func (e *env) getRow(in table, k key, r record) bool {
	data, ok := e.tables[in].Get(k)
	if ok {
		e.decode(data, r)
	}
	return ok
}

func (e *env) setRow(in table, k key, r record) { e.tables[in].Set(k, e.encode(r)) }

// spend takes one record from the budget. It returns false if the budget was already spent.
func (e *env) spend() bool {
	e.budget--
	return e.budget >= 0
}

// under yields the rows whose keys start with prefix, and cuts the prefix off. The table must
// not change during the loop. A key is valid until the next one is yielded.
func (s *State) under(in table, prefix key) iter.Seq2[key, []byte] {
	return s.underFrom(in, prefix, nil)
}

// underFrom is under, but skips the rows whose keys, after the prefix, sort before from.
func (s *State) underFrom(in table, prefix, from key) iter.Seq2[key, []byte] {
	return func(yield func(key, []byte) bool) {
		for k, value := range s.tables[in].Ascend(append(prefix[:len(prefix):len(prefix)], from...)) {
			if !bytes.HasPrefix(k, prefix) || !yield(k[len(prefix):], value) {
				return
			}
		}
	}
}

// first returns the first row that under would yield. The key is a copy.
func (s *State) first(in table, prefix key) (rest key, value []byte, ok bool) {
	for rest, value := range s.under(in, prefix) {
		return bytes.Clone(rest), value, true
	}
	return nil, nil, false
}

// greatest is for a table whose keys are two ids. Among the keys whose first id is id, it returns
// the greatest second id up to limit, or 0.
func (s *State) greatest(in table, id, limit uint64) uint64 {
	for k := range s.tables[in].Descend(idKey(id).id(limit)) {
		if found, rest := key(k).cutID(); found == id {
			second, _ := rest.cutID()
			return second
		}
		break
	}
	return 0
}
