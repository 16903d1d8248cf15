package namespace

import (
	"iter"

	"dfs/rpc"
)

const (
	maxFactKey   = 900 // with its table's name
	maxFactValue = 256 << 10
)

// fact is a record of the registry.
type fact struct {
	expires int64 // by expiryTime; 0 is never
	value   string
}

func (f *fact) code(c *codec) {
	c.delta(&f.expires, 0)
	c.text(&f.value)
}

func factKey(table, name string) key { return idKey(uint64(len(table))).text(table).text(name) }

func factDueKey(expires int64, k key) key { return append(newKey().time(expires), k...) }

func factValue(data []byte) []byte {
	var f fact
	c := reader(data)
	f.code(&c)
	return []byte(f.value)
}

// Record returns a copy of a value of the registry. An expired one lingers until
// the next Maintenance.
func (s *State) Record(table, key string) ([]byte, bool) {
	data, ok := s.tables[registry].Get(factKey(table, key))
	if !ok {
		return nil, false
	}
	return factValue(data), true
}

// Records yields copies of the values of a table of the registry, by key.
func (s *State) Records(table string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for name, data := range s.under(registry, factKey(table, "")) {
			if !yield(string(name), factValue(data)) {
				return
			}
		}
	}
}

func (t *txn) putRecord(edit *rpc.PutRecord) *rpc.Error {
	k := factKey(edit.GetTable(), edit.GetKey())
	if len(k) > maxFactKey || len(edit.GetValue()) > maxFactValue {
		return rpc.Errorf(rpc.Code_TOO_BIG, "record %.64q of %.64q is too large", edit.Key, edit.Table)
	}
	var old fact
	exists := t.get(registry, k, &old) && (old.expires == 0 || old.expires > t.expiryTime(t.now))
	switch {
	case edit.GetRemove() && !exists:
		return rpc.Errorf(rpc.Code_NOT_FOUND, "%q has no record %q", edit.Table, edit.Key)
	case edit.GetExclusive() && exists:
		return rpc.Errorf(rpc.Code_EXISTS, "%q already has a record %q", edit.Table, edit.Key)
	}
	if t.dropFact(k); edit.GetRemove() {
		return nil
	}
	record := fact{value: string(edit.GetValue())}
	if edit.GetExpires() != 0 {
		record.expires = t.expiryTime(t.now) + (edit.Expires - t.now)
		t.tables[registryDue].Set(factDueKey(record.expires, k), nil)
	}
	t.set(registry, k, &record)
	return nil
}

func (t *txn) dropFact(k key) {
	var old fact
	if t.get(registry, k, &old) {
		t.tables[registry].Delete(k)
		t.tables[registryDue].Delete(factDueKey(old.expires, k))
	}
}

// dueFact returns the key of an expired record.
func (s *State) dueFact(now int64) (key, bool) {
	k, _, ok := s.first(registryDue, nil)
	if !ok {
		return nil, false
	}
	expires, k := k.cutTime()
	return k, expires <= now
}
