package nn

import (
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/nn/namespace"
	"dfs/rpc"
)

// The tables of the registry. Their names are logged, and never change.
const (
	datanodes   table[*rpc.DatanodeRecord] = "datanodes"   // by name
	credentials table[*rpc.Credential]     = "credentials" // in force, by id
	revoked     table[*rpc.Credential]     = "revoked"     // by id
	invitations table[*rpc.Credential]     = "invitations" // their terms, by public key
	tokens      table[*rpc.Credential]     = "tokens"      // by id, which is a hash of the text
)

// table is a table of the registry whose values are messages of one type.
type table[M proto.Message] string

func (table[M]) decode(value []byte) M {
	var none M
	record := none.ProtoReflect().New().Interface().(M)
	if err := proto.Unmarshal(value, record); err != nil {
		panic(err) // put wrote it, and the log's checksums held
	}
	return record
}

// get returns nil if there is no such record.
func (tb table[M]) get(s *server, key string) (record M) {
	if value, ok := s.state.record(string(tb), key); ok {
		return tb.decode(value)
	}
	return record
}

func (tb table[M]) all(s *server) []M {
	return view(s.state, func(state *namespace.State) (records []M) {
		for _, value := range state.Records(string(tb)) {
			records = append(records, tb.decode(value))
		}
		return records
	})
}

func (tb table[M]) put(t *term, key string, record M) error {
	return tb.putUntil(t, key, record, time.Unix(0, 0))
}

// putUntil takes a time of t.clock. The record goes when the steady clock has run for as long.
func (tb table[M]) putUntil(t *term, key string, record M, expires time.Time) error {
	value, err := proto.Marshal(record)
	if err != nil {
		return err
	}
	return t.putRecord(&rpc.PutRecord{Table: string(tb), Key: key, Value: value, Expires: expires.UnixNano()})
}

// remove fails with NOT_FOUND if there is no such record.
func (tb table[M]) remove(t *term, key string) error {
	return t.putRecord(&rpc.PutRecord{Table: string(tb), Key: key, Remove: true})
}
