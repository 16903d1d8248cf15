package deploy

import (
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"testing"

	"dfs/rpc"
	"dfs/rpc/transport"
)

func TestWhatOneUserMayLearnAndTake(t *testing.T) {
	t.Parallel()
	s := newSite(t, "nn1 dn1")
	check(t, s.Client().Chmod(t.Context(), "/", 0o777))
	ann, bob := s.admitUser("ann", 1001), s.admitUser("bob", 1002)
	t.Run("AWriterLearnsNoChecksum", func(t *testing.T) { writeOnly(t, ann, bob) })
	t.Run("Sessions", func(t *testing.T) { s.useUpSessions(t, s.admitUser("greedy", 1003), s.admitUser("modest", 1004)) })
}

func writeOnly(t *testing.T, owner, writer party) {
	ctx := t.Context()
	check(t, owner.WriteFile(ctx, "/log", []byte("pin"), 0o600))
	check(t, owner.Chmod(ctx, "/log", 0o622))
	opened := must(writer.do(t, openRequest(byPath("/log"), 2)))
	leased := must(writer.do(t, &rpc.Request{Op: &rpc.Request_Lease{Lease: &rpc.Lease{Inode: opened.Attr.Inode}}}))
	must(writer.do(t, &rpc.Request{Op: &rpc.Request_Commit{Commit: &rpc.Commit{Inode: opened.Attr.Inode, Release: true}}}))
	for _, layout := range []*rpc.Layout{opened.Layout, leased.Layout} {
		if len(layout.Extents) != 1 || layout.Extents[0].Crc != 0 || len(layout.Locations) > 0 {
			t.Errorf("a user who may only write got %v", layout)
		}
	}

	want := "pin"
	for round, p := range []party{writer, owner, writer, writer} {
		file := must(p.OpenFile(ctx, "/log", os.O_WRONLY|os.O_APPEND, 0))
		for i := range 3 {
			line := fmt.Sprint(round, i, "\n")
			want += line
			must(file.Write([]byte(line)))
			check(t, file.Sync())
		}
		check(t, file.Close())
	}
	sum := must(owner.do(t, &rpc.Request{Op: &rpc.Request_Checksum{Checksum: &rpc.Checksum{Ref: byPath("/log")}}})).Crc
	if got := string(must(owner.ReadFile(ctx, "/log"))); got != want || sum != crc32.Checksum([]byte(want), crc32.MakeTable(crc32.Castagnoli)) {
		t.Errorf("the file holds %q, with the checksum %08x", got, sum)
	}
}

func (s *site) useUpSessions(t *testing.T, greedy, modest party) {
	stream := must(transport.DialSession(t.Context(), greedy.keys, s.endpoint(rpc.RoleNamenode)))
	check(t, stream.Send(&rpc.Requests{Hello: &rpc.Hello{Protocol: rpc.Protocol}}))
	start := &rpc.Request{Op: &rpc.Request_StartSession{StartSession: &rpc.StartSession{}}}
	started := 0
	for refused := false; !refused; {
		if started > 2*rpc.MaxSessions {
			t.Fatalf("%d sessions have started", started)
		}
		check(t, stream.Send(&rpc.Requests{Requests: slices.Repeat([]*rpc.Request{start}, rpc.MaxChanges)}))
		for answered := 0; answered < rpc.MaxChanges; {
			for _, reply := range must(stream.Recv()).Replies {
				answered++
				if reply.Error == nil {
					started++
				}
				refused = refused || reply.Error.GetCode() == rpc.Code_QUOTA
			}
		}
	}
	if started < rpc.MaxSessions {
		t.Errorf("only %d sessions have started", started)
	}
	check(t, modest.WriteFile(t.Context(), "/modest", nil, 0o644))
}
