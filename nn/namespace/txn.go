package namespace

import (
	"bytes"
	"iter"

	"dfs/rpc"
)

// txn is one edit or query at work. It decodes each present inode and each block
// once, so all code sees the same copy, and flush writes the changed ones back.
// Other records go straight to their tables. There is no undo.
type txn struct {
	*State
	now     int64
	session uint64
	caller  caller
	reply   *rpc.Reply
	budget  int // how many more records jobs and scans may handle

	inodes      map[uint64]*inode
	decodedAt   uint64 // for a query, the count of edits at which inodes is true
	dirtyInodes []*inode
	blocks      map[uint64]*block
	dirtyBlocks []*block
	holders     map[moment]uint32 // memo of newestHolder

	decoder, encoder codec
}

func (s *State) newTxn() *txn {
	return &txn{State: s, budget: s.effort, inodes: map[uint64]*inode{}}
}

// maxDecoded bounds the inodes that stay decoded from one use of a txn to the next. They
// go all at once, as they point to each other.
const maxDecoded = 1024

// reuse forgets the last request.
func (t *txn) reuse() {
	t.session, t.caller, t.reply, t.budget, t.holders = 0, caller{}, nil, t.effort, nil
	if len(t.inodes) > maxDecoded {
		clear(t.inodes)
	}
}

// beginEdit readies the txn that all edits share.
func (s *State) beginEdit(now int64) *txn {
	if s.writer == nil {
		s.writer = s.newTxn()
	}
	s.edits++
	t := s.writer
	t.reuse()
	if t.now = now; t.blocks == nil || len(t.blocks) > 8 {
		t.blocks = map[uint64]*block{} // clearing takes as long as the map ever was
	}
	clear(t.blocks)
	return t
}

// beginQuery returns a txn that the caller should put back in readers. Until the next
// edit, it spares later queries the decoding of the directories on their paths.
func (s *State) beginQuery() *txn {
	t, ok := s.readers.Get().(*txn)
	if !ok || t.decodedAt != s.edits {
		t = s.newTxn()
		t.decodedAt = s.edits
	}
	t.reuse()
	return t
}

func (t *txn) flush() {
	t.flushInodes()
	t.flushBlocks()
}

func (t *txn) decode(data []byte, r record) {
	t.decoder = reader(data)
	r.code(&t.decoder)
}

// encode returns bytes that are valid until the next call.
func (t *txn) encode(r record) []byte {
	t.encoder.data = t.encoder.data[:0]
	r.code(&t.encoder)
	return t.encoder.data
}

func (t *txn) get(in table, k key, r record) bool {
	data, ok := t.tables[in].Get(k)
	if ok {
		t.decode(data, r)
	}
	return ok
}

func (t *txn) set(in table, k key, r record) { t.tables[in].Set(k, t.encode(r)) }

// under yields the rows whose keys start with prefix, without it. The table must
// not change meanwhile, and a key is valid until the next.
func (s *State) under(in table, prefix key) iter.Seq2[key, []byte] {
	return s.underFrom(in, prefix, nil)
}

// underFrom is under for the rows whose keys go on with at least from.
func (s *State) underFrom(in table, prefix, from key) iter.Seq2[key, []byte] {
	return func(yield func(key, []byte) bool) {
		for k, value := range s.tables[in].Ascend(append(prefix[:len(prefix):len(prefix)], from...)) {
			if !bytes.HasPrefix(k, prefix) || !yield(k[len(prefix):], value) {
				return
			}
		}
	}
}

// first returns the first row of under, with a key that is the caller's own.
func (s *State) first(in table, prefix key) (rest key, value []byte, ok bool) {
	for rest, value := range s.under(in, prefix) {
		return bytes.Clone(rest), value, true
	}
	return nil, nil, false
}

// greatest returns the greatest second id, up to limit, among the keys of a
// table that are two ids and have the given first. It returns 0 if there is none.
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

// spend takes one record from the budget, if any is left.
func (t *txn) spend() bool {
	t.budget--
	return t.budget >= 0
}
