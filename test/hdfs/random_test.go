package hdfs

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"dfs/gateway/hdfs/wire"
)

// randomRequests has the calls, by the message that each takes.
var randomRequests = []struct {
	message proto.Message
	methods string
}{
	{new(wire.PathRequest), `getFileInfo getFileLinkInfo getLocatedFileInfo getLinkTarget recoverLease isFileClosed getAclStatus getContentSummary
		getQuotaUsage getPreferredBlockSize allowSnapshot getSnapshotListing listXAttrs`},
	{new(wire.ListRequest), "getListing"}, {new(wire.LocateRequest), "getBlockLocations"}, {new(wire.AccessRequest), "checkAccess"},
	{new(wire.MkdirsRequest), "mkdirs"}, {new(wire.RenameRequest), "rename rename2"}, {new(wire.DeleteRequest), "delete"},
	{new(wire.SymlinkRequest), "createSymlink"}, {new(wire.CreateRequest), "create"}, {new(wire.AddBlockRequest), "addBlock"},
	{new(wire.RenewBlockRequest), "updateBlockForPipeline"}, {new(wire.AddNodeRequest), "getAdditionalDatanode"},
	{new(wire.SyncRequest), "fsync"}, {new(wire.CompleteRequest), "complete"}, {new(wire.AppendRequest), "append"},
	{new(wire.TruncateRequest), "truncate"}, {new(wire.ConcatRequest), "concat"}, {new(wire.SetReplicationRequest), "setReplication"},
	{new(wire.SetPermissionRequest), "setPermission"}, {new(wire.SetOwnerRequest), "setOwner"}, {new(wire.SetTimesRequest), "setTimes"},
	{new(wire.XattrRequest), "setXAttr removeXAttr"}, {new(wire.XattrsRequest), "getXAttrs"}, {new(wire.SetQuotaRequest), "setQuota"},
	{new(wire.ACLRequest), "setAcl modifyAclEntries removeAclEntries removeDefaultAcl removeAcl"},
	{new(wire.SnapshotRequest), "createSnapshot renameSnapshot deleteSnapshot getSnapshotDiffReport"},
}

var (
	randomNumbers = []uint64{0, 1, 2, 3, 7, 0o755, 1 << 20, math.MaxInt32, math.MaxUint32, math.MaxInt64, math.MaxUint64}
	randomTexts   = []string{
		"/random/a", "/random/a", "/random/b", "/random/a/b", "/random/.snapshot/s", "/random/a/../b", "/.reserved/.inodes/1", "/",
		"", "s", ".", "7006", "dfs-1-0-0", "dfs-5-9-9223372036854775807", "\xff\x00", strings.Repeat("n", 300),
	}
)

// randomCalls sends well-formed calls and transfers with awkward values. The gateway must answer each, and stay up.
func (s site) randomCalls(t *testing.T) {
	const user, rounds = 7006, 40
	s.Shell("install -d -o 7006 $M/random")
	p, random, accepted := connect(t, s.second, user, ""), rand.New(rand.NewPCG(1, 2)), 0
	for range rounds {
		for _, kind := range randomRequests {
			for method := range strings.FieldsSeq(kind.methods) {
				if p.try(method, randomMessage(random, kind.message.ProtoReflect()).Interface()) == nil {
					accepted++
				}
			}
		}
	}
	if accepted < 5*rounds {
		t.Errorf("only %d calls had any effect", accepted)
	}

	owner := connect(t, s.second, root, "root")
	owner.write("/random-blocks", "text")
	header := headerOf(p.locate("/random-blocks")[0])
	for range rounds {
		read := randomMessage(random, new(wire.ReadBlock).ProtoReflect()).Interface().(*wire.ReadBlock)
		sum := randomMessage(random, new(wire.SumBlock).ProtoReflect()).Interface().(*wire.SumBlock)
		write := randomMessage(random, new(wire.WriteBlock).ProtoReflect()).Interface().(*wire.WriteBlock)
		if random.IntN(4) > 0 {
			read.Header, sum.Base, write.Header = header, header.Base, header
		}
		for op, request := range map[wire.Op]proto.Message{wire.OpRead: read, wire.OpSum: sum, wire.OpWrite: write} {
			stream, _, err := p.transfer(op, request)
			if op == wire.OpWrite && err == nil {
				t.Errorf("a user may write root's file with %v", request)
			}
			stream.Close()
		}
	}
	equal(t, "the file", owner.read("/random-blocks"), "text")
}

// randomMessage returns a new message of a type, with all its required fields and most of the others.
func randomMessage(random *rand.Rand, like protoreflect.Message) protoreflect.Message {
	message, fields := like.New(), like.Descriptor().Fields()
	for i := range fields.Len() {
		switch field := fields.Get(i); {
		case field.IsList():
			for list := message.Mutable(field).List(); random.IntN(3) > 0; {
				list.Append(randomValue(random, field, list.NewElement()))
			}
		case field.Cardinality() == protoreflect.Required || random.IntN(5) > 0:
			message.Set(field, randomValue(random, field, message.NewField(field)))
		}
	}
	return message
}

func randomValue(random *rand.Rand, field protoreflect.FieldDescriptor, empty protoreflect.Value) protoreflect.Value {
	number, text := randomNumbers[random.IntN(len(randomNumbers))], randomTexts[random.IntN(len(randomTexts))]
	switch field.Kind() {
	case protoreflect.MessageKind:
		return protoreflect.ValueOfMessage(randomMessage(random, empty.Message()))
	case protoreflect.StringKind:
		return protoreflect.ValueOfString(text)
	case protoreflect.BytesKind:
		return protoreflect.ValueOfBytes([]byte(text))
	case protoreflect.BoolKind:
		return protoreflect.ValueOfBool(number%2 == 0)
	case protoreflect.EnumKind:
		return protoreflect.ValueOfEnum(protoreflect.EnumNumber(number))
	case protoreflect.Uint32Kind:
		return protoreflect.ValueOfUint32(uint32(number))
	case protoreflect.Uint64Kind:
		return protoreflect.ValueOfUint64(number)
	case protoreflect.Int32Kind, protoreflect.Sint32Kind:
		return protoreflect.ValueOfInt32(int32(number))
	}
	return protoreflect.ValueOfInt64(int64(number))
}
