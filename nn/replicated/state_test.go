package replicated

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

func TestALaterLevelIsNotApplied(t *testing.T) {
	edit, _ := proto.Marshal(&rpc.Edit{Op: &rpc.Edit_RaiseLevel{RaiseLevel: &rpc.RaiseLevel{Level: uint32(rpc.LatestLevel + 1)}}})
	_, err := DecodeEdit(1, edit)
	if rpc.CodeOf(err) != rpc.Code_UNSUPPORTED || !strings.Contains(err.Error(), "upgrade this namenode") {
		t.Fatalf("got %v", err)
	}
}
