package namespace

import (
	"encoding/binary"
	"io"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

// WriteCanonical writes bytes that are equal exactly if two states are, for hashing.
// An image would not do: it shows how rows lie in pages, which depends on their history.
//
// Namenodes of different versions compare hashes, so this never changes for a released
// feature level. An empty table adds nothing, which leaves room for new ones.
func (s *State) WriteCanonical(w io.Writer) error {
	const flushAt = 64 << 10
	var header codec
	s.code(&header)
	out := appendField(binary.AppendUvarint(nil, uint64(s.level)), header.data)
	for in := range tableCount {
		for k, value := range s.tables[in].Ascend(nil) {
			if in == replies {
				value = outcomeOf(value)
			}
			out = appendField(appendField(append(out, byte(in)), k), value)
			if len(out) < flushAt {
				continue
			}
			if _, err := w.Write(out); err != nil {
				return err
			}
			out = out[:0]
		}
	}
	_, err := w.Write(out)
	return err
}

func appendField(out, field []byte) []byte {
	return append(binary.AppendUvarint(out, uint64(len(field))), field...)
}

// outcomeOf reduces a kept reply to its error's code. The wording of errors, and the order in
// which the protobuf library writes fields, may differ between versions of dfs.
func outcomeOf(kept []byte) []byte {
	var reply rpc.Reply
	if proto.Unmarshal(kept, &reply) != nil {
		return kept
	}
	return binary.AppendUvarint(nil, uint64(reply.Error.GetCode()))
}
