package nn

import (
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"dfs/internal/settings"
	"dfs/rpc"
)

func TestAChangeThatIsNotUnderstoodIsNotLogged(t *testing.T) {
	n := startNamenode(t)
	session, request := n.session(), create("f")
	request.GetCreate().ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1))
	n.expect(n.ask(session, 2, request), rpc.Code_UNSUPPORTED)
	n.expect(n.ask(session, 3, create("f")), rpc.Code_OK)
}

func TestANewClusterLogsItsLevelAndEveryDefault(t *testing.T) {
	n := startNamenode(t)
	admin := rpc.NewAdminClient(n.conn)
	_, err := admin.SetSettings(t.Context(), &rpc.SettingsChange{Settings: settings.Values{"max_replication": 1}})
	if rpc.CodeOf(err) != rpc.Code_INVALID {
		t.Errorf("a limit below the replication got %v", err)
	}
	status, err := admin.Status(t.Context(), &rpc.Empty{})
	n.check(err)
	want := &rpc.ClusterStatus{Level: uint32(rpc.LatestLevel), Settings: settings.Defaults()}
	if got := (&rpc.ClusterStatus{Level: status.Level, Settings: status.Settings}); !proto.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
