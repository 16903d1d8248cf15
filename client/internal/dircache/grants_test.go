package dircache

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/client/internal/session"
	"dfs/internal/require"
	"dfs/rpc"
)

func TestADirectoryThatKeepsChangingIsNotGranted(t *testing.T) {
	withScene(t, func(s scene) {
		waited := 0
		for i := range 600 {
			s.reader.do(stat("/d/f"))
			if !s.writer.try(touch(fmt.Sprint("/d/", i))).done {
				waited++
			}
			s.reader.pump()
			s.reader.keepRenewing(300 * time.Millisecond)
		}
		if waited > 30 {
			t.Errorf("%d of 600 changes waited for a recall", waited)
		}
		s.reader.keepRenewing(time.Minute)
		s.reader.do(stat("/d/f"))
		s.reader.hits(stat("/d/f"))
	})
}

func TestAWriterLosesADirectoryThatOthersKeepReading(t *testing.T) {
	withScene(t, func(s scene) {
		waited := 0
		for i := range 100 {
			s.reader.do(stat("/d/f"))
			s.reader.do(touch(fmt.Sprint("/d/", i)))
			if !s.third.try(stat("/d/f")).done {
				waited++
			}
			s.reader.pump()
			s.third.pump()
		}
		if waited == 0 || waited > 10 {
			t.Errorf("%d of 100 queries waited for the writer", waited)
		}
	})
}

func TestHoldersOfADirectoryAreCapped(t *testing.T) {
	withScene(t, func(s scene) {
		holders := 1
		for range 1100 {
			p := s.connect(1 << 20)
			if p.do(stat("/d/f")); p.cached(stat("/d/f")) != nil {
				holders++
			}
		}
		if holders != 1024 {
			t.Errorf("%d clients hold the directory", holders)
		}
	})
}

func TestAnswersAreKeptToEachCaller(t *testing.T) {
	owner, other := &rpc.Caller{Uid: 1, Gid: 1}, &rpc.Caller{Uid: 2, Gid: 2}
	withScene(t, func(s scene) {
		s.writer.do(chmod("/e", 0o777))
		s.writer.do(as(owner, mkdir("/e/own")))
		s.writer.do(as(owner, touch("/e/own/file")))
		s.writer.do(as(owner, chmod("/e/own", 0o700)))
		s.writer.do(chmod("/e/g", 0o600))
		s.third.do(as(owner, open("/e/own/file")))
		s.third.do(as(other, stat("/e/g")))
		s.third.hits(as(owner, open("/e/own/file")), as(other, stat("/e/own")))
		s.third.misses(as(other, stat("/e/own/file")), as(other, ls("/e/own")), as(other, open("/e/g")))

		before := s.third.cache.Stats().Hits
		bearer := as(&rpc.Caller{Uid: 1, Gid: 1, Token: new("token")}, stat("/e/g"))
		_, err := s.third.cache.Do(s.t.Context(), bearer)
		if require.OK(t, err); s.third.cache.Stats().Hits != before {
			t.Error("the cache has answered for a bearer token")
		}
	})
}

func TestSnapshotsAndTheTrashAreNeverCovered(t *testing.T) {
	withScene(t, func(s scene) {
		s.reader.do(snapshot("/d", "s"))
		inode := s.reader.do(rm("/d/f")).Attr.Inode
		for _, request := range []*rpc.Request{stat("/d/.snapshot"), stat("/d/.snapshot/s/f"), stat("/.trash"), ls("/.trash"), statOf(&rpc.Ref{Inode: inode})} {
			s.reader.do(proto.CloneOf(request))
			s.reader.misses(request)
		}
	})
}

func TestLayoutsAreAskedForAgainBeforeTheirTokensExpire(t *testing.T) {
	withScene(t, func(s scene) {
		s.reader.do(appendTo(s.reader.do(lease(s.reader.cached(stat("/d/f")).Attr.Inode)), true))
		s.reader.do(open("/d/f"))
		if node := s.reader.cached(open("/d/f")).Layout.Locations[0].Holders[0].Node; !proto.Equal(node, testNode) {
			t.Errorf("the holder is %v", node)
		}
		s.reader.keepRenewing(rpc.LayoutTime)
		s.reader.hits(stat("/d/f"))
		s.reader.misses(open("/d/f"))
		s.reader.do(open("/d/f"))
		s.reader.hits(open("/d/f"))
	})
}

func TestAListingBringsTheTreeBelow(t *testing.T) {
	withScene(t, func(s scene) {
		for _, path := range []string{"/e/a", "/e/b", "/e/b/c"} {
			s.writer.do(mkdir(path))
		}
		s.third.do(ls("/e"))
		s.third.hits(ls("/e"), ls("/e/a"), ls("/e/b"), ls("/e/b/c"))
	})
}

func TestALargeDirectoryIsLearntInParts(t *testing.T) {
	withScene(t, func(s scene) {
		random := rand.New(rand.NewPCG(1, 1))
		name := func() string { return fmt.Sprint("/e/", random.IntN(4000)) }
		for range 3000 {
			s.writer.try(touch(name()))
		}
		asked := 0
		for range 6000 {
			page := ls("/e")
			page.GetList().After, page.GetList().Limit = []byte(name()[3:]), 1
			switch request := []*rpc.Request{stat(name()), stat(name()), page, touch(name()), rm(name())}[random.IntN(5)]; {
			case request.IsChange():
				s.third.try(request)
			case s.third.cached(request) == nil:
				asked++
				s.third.try(request)
			case request == page && s.third.cached(page).More != s.state.Query(page).More:
				if !s.third.cached(page).More {
					t.Fatalf("%v ends the listing early", page)
				}
			default:
				s.third.hits(request)
			}
		}
		if asked > 200 {
			t.Errorf("it asked %d times", asked)
		}
		s.third.checkAccounts()
	})
}

func TestTheGroupsOfViewersCountTowardTheLimit(t *testing.T) {
	withScene(t, func(s scene) {
		s.third.do(as(&rpc.Caller{Uid: 1, Gid: 1, Groups: make([]uint32, 10_000)}, stat("/")))
		if counted := s.third.cache.Stats().Bytes; counted < 40_000 {
			t.Errorf("it counts %d bytes", counted)
		}
		s.third.checkAccounts()
	})
}

// breakingSession loses its stream just after each reply.
type breakingSession struct{ *peer }

func (b breakingSession) Start(ctx context.Context, request *rpc.Request) session.Call {
	defer b.reconnect()
	return b.peer.Start(ctx, request)
}

// The next stream may have another certificate, which squashes root.
func TestWhatOneStreamSaidOfACallerIsNotUsedOnTheNext(t *testing.T) {
	withScene(t, func(s scene) {
		s.third.cache.Use(breakingSession{s.third})
		_, err := s.third.cache.Ask(s.t.Context(), stat("/"))
		require.OK(t, err)
		if users := s.third.cache.users; len(users) > 0 {
			t.Errorf("it knows %v", users)
		}
	})
}
