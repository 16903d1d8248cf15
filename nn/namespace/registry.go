package namespace

import (
	"iter"

	"dfs/rpc"
)

const (
	maxRecordKey   = 900 // with its table's name
	maxRecordValue = 256 << 10
)

// registryRecord is a row of the registry table.
type registryRecord struct {
	expires int64 // by expiryTime; 0 is never
	value   string
}

func (f *registryRecord) code(c *codec) {
	c.delta(&f.expires, 0)
	c.text(&f.value)
}

func recordKey(table, name string) key { return idKey(uint64(len(table))).text(table).text(name) }

func recordDueKey(expires int64, k key) key { return append(newKey().time(expires), k...) }

func recordValue(data []byte) []byte {
	var f registryRecord
	c := reader(data)
	f.code(&c)
	return []byte(f.value)
}

// Record returns a copy of a value of the registry. It also returns an expired value, until a
// Maintenance edit has removed it.
func (s *State) Record(table, key string) ([]byte, bool) {
	data, ok := s.tables[registry].Get(recordKey(table, key))
	if !ok {
		return nil, false
	}
	return recordValue(data), true
}

// Records yields copies of the values of a table of the registry, by key.
func (s *State) Records(table string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for name, data := range s.under(registry, recordKey(table, "")) {
			if !yield(string(name), recordValue(data)) {
				return
			}
		}
	}
}

// registryStore keeps the registry: small records of the cluster, which the namespace does not interpret.
type registryStore struct {
	*env
}

func (rs *registryStore) put(edit *rpc.PutRecord) *rpc.Error {
	k := recordKey(edit.GetTable(), edit.GetKey())
	if len(k) > maxRecordKey || len(edit.GetValue()) > maxRecordValue {
		return rpc.Errorf(rpc.Code_TOO_BIG, "record %.64q of %.64q is too large", edit.Key, edit.Table)
	}
	var old registryRecord
	exists := rs.getRow(registry, k, &old) && (old.expires == 0 || old.expires > rs.expiryTime(rs.now))
	switch {
	case edit.GetRemove() && !exists:
		return rpc.Errorf(rpc.Code_NOT_FOUND, "%q has no record %q", edit.Table, edit.Key)
	case edit.GetExclusive() && exists:
		return rpc.Errorf(rpc.Code_EXISTS, "%q already has a record %q", edit.Table, edit.Key)
	}
	rs.remove(k)
	if edit.GetRemove() {
		return nil
	}
	record := registryRecord{value: string(edit.GetValue())}
	if edit.GetExpires() != 0 {
		record.expires = rs.expiryTime(rs.now) + (edit.Expires - rs.now)
		rs.tables[registryDue].Set(recordDueKey(record.expires, k), nil)
	}
	rs.setRow(registry, k, &record)
	return nil
}

func (rs *registryStore) remove(k key) {
	var old registryRecord
	if rs.getRow(registry, k, &old) {
		rs.tables[registry].Delete(k)
		rs.tables[registryDue].Delete(recordDueKey(old.expires, k))
	}
}

// dueRecord returns the key of an expired record.
func (s *State) dueRecord(now int64) (key, bool) {
	k, _, ok := s.first(registryDue, nil)
	if !ok {
		return nil, false
	}
	expires, k := k.cutTime()
	return k, expires <= now
}
