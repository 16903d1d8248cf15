package dircache

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/client/internal/session"
	"dfs/internal/require"
	"dfs/nn/delegation"
	"dfs/nn/namespace"
	"dfs/rpc"
)

// scene has /d/f and /e/g. The reader holds /d. The others hold nothing.
type scene struct {
	*world
	reader, writer, third *peer
}

func withScene(t *testing.T, play func(s scene)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		s := scene{w, w.connect(1 << 24), w.connect(1 << 24), w.connect(1 << 24)}
		for _, request := range []*rpc.Request{mkdir("/d"), touch("/d/f"), mkdir("/e"), touch("/e/g")} {
			s.writer.do(request)
		}
		s.reader.do(stat("/d/f"))
		s.reader.hits(stat("/d/f"), stat("/d/missing"), ls("/d"))
		play(s)
	})
}

// hits expects the cache to answer as the namespace does.
func (p *peer) hits(requests ...*rpc.Request) {
	p.t.Helper()
	for _, request := range requests {
		got, want := p.cached(request), essence(p.state.Query(request))
		if got == nil || !proto.Equal(essence(got), want) {
			p.t.Fatalf("%v: the cache says %v, and the namespace %v", request, got, want)
		}
	}
}

func (p *peer) misses(requests ...*rpc.Request) {
	p.t.Helper()
	for _, request := range requests {
		if got := p.cached(request); got != nil {
			p.t.Fatalf("%v: the cache says %v", request, got)
		}
	}
}

// waits sends a request, and expects no reply yet.
func (p *peer) waits(request *rpc.Request) *exchange {
	p.t.Helper()
	x := p.try(request)
	if x.done {
		p.t.Fatalf("%v was answered with %v", request, x.reply)
	}
	return x
}

// got expects the replies to have come by now.
func (p *peer) got(exchanges ...*exchange) {
	p.t.Helper()
	p.pump()
	for _, x := range exchanges {
		if !x.done {
			p.t.Fatalf("%v still waits", x.request)
		}
	}
}

// keepRenewing lets time pass, in which the client renews its timer.
func (p *peer) keepRenewing(d time.Duration) {
	for ; d > 0; d -= renewInterval {
		p.pass(min(d, renewInterval))
		p.renew()
		p.pump()
	}
}

func TestOnlyRepliesThatReadAChangeWaitForItsRecall(t *testing.T) {
	withScene(t, func(s scene) {
		inode := s.reader.cached(stat("/d/f")).Attr.Inode
		change := s.writer.waits(rm("/d/f"))
		s.writer.do(touch("/e/unrelated"))
		s.third.do(stat("/e/g"))
		parked := []*exchange{
			s.third.waits(stat("/d/f")), s.third.waits(ls("/d")), s.third.waits(statOf(&rpc.Ref{Inode: inode})),
			s.third.waits(rm("/d/f")), s.third.waits(snapshot("/e", "s")),
		}
		s.third.misses(stat("/d/f"))
		s.reader.pump()
		s.reader.misses(stat("/d/f"))
		s.writer.got(change)
		s.third.got(parked...)
	})
}

func TestAChangeThatBuildsOnAnUnsettledOneIsUnsettledToo(t *testing.T) {
	withScene(t, func(s scene) {
		s.writer.do(mkdir("/e/far"))
		s.writer.waits(mv("/d/f", "/e/f"))
		s.writer.waits(mv("/e/f", "/e/far/f"))
		far := s.state.Query(stat("/e/far")).Attr.Inode
		s.third.waits(statOf(&rpc.Ref{Inode: far}))
	})
}

func TestAnAuthorKeepsItsCacheAndOthersWaitForIt(t *testing.T) {
	withScene(t, func(s scene) {
		s.reader.do(mv("/d/f", "/d/h"))
		s.reader.do(mkdir("/d/new"))
		s.reader.do(touch("/d/new/file"))
		s.reader.hits(stat("/d/f"), stat("/d/h"), ls("/d"), stat("/d/new/file"), stat("/d/new/missing"))

		x := s.reader.send(touch("/d/late"))
		s.reader.serveOne() // its cache still says that the name is missing
		look := s.third.waits(stat("/d/late"))
		s.reader.got(x)
		s.third.got(look)
	})
}

func TestAnAuthorDoesNotSeeItsChangeBeforeOtherHolders(t *testing.T) {
	withScene(t, func(s scene) {
		s.writer.do(stat("/e/g"))
		s.writer.waits(mv("/e/g", "/d/g"))
		s.writer.misses(stat("/e/g"))
	})
}

func TestTakingALeaseRecallsAndItsCommitsDoNot(t *testing.T) {
	withScene(t, func(s scene) {
		leased := s.writer.waits(lease(s.reader.cached(stat("/d/f")).Attr.Inode))
		s.reader.keepRenewing(time.Second)
		s.writer.got(leased)
		s.reader.do(stat("/d/f"))
		s.reader.hits(stat("/d/missing"))
		s.reader.misses(stat("/d/f"), open("/d/f"), ls("/d"))
		s.writer.do(appendTo(leased.reply, true))
		s.reader.do(ls("/d"))
		s.reader.hits(ls("/d"))
		s.reader.do(open("/d/f"))
		s.reader.hits(open("/d/f"))
	})
}

func TestARenameThatChangesNoAttributeRecalls(t *testing.T) {
	withScene(t, func(s scene) {
		s.clockStopped = true
		s.writer.do(mkdir("/e/a"))
		s.third.do(stat("/e/g"))
		s.writer.waits(mv("/e/a", "/e/missing"))
	})
}

func TestUsageRecallsNothing(t *testing.T) {
	withScene(t, func(s scene) {
		s.writer.do(touch("/e/more"))
		s.reader.hits(stat("/"), stat("/d/f"))
	})
}

func TestChangesAboveADirectoryRecallIt(t *testing.T) {
	user := &rpc.Caller{Uid: 1, Gid: 1}
	for _, change := range []*rpc.Request{chmod("/e", 0o700), rm("/e"), mv("/e", "/d/e")} {
		withScene(t, func(s scene) {
			s.writer.do(mkdir("/e/deep"))
			deep := as(user, statOf(&rpc.Ref{Inode: s.writer.do(mkdir("/e/deep/er")).Attr.Inode}))
			s.third.do(proto.CloneOf(deep))
			s.third.hits(deep)
			x := s.writer.waits(change)
			s.reader.pump()
			look := s.reader.waits(proto.CloneOf(deep))
			s.third.pump()
			s.third.misses(deep)
			s.writer.got(x)
			s.reader.got(look)
		})
	}
}

func TestRemovingATreeRecallsFilesThatAreLinkedIntoIt(t *testing.T) {
	withScene(t, func(s scene) {
		s.writer.do(mkdir("/e/sub"))
		s.writer.do(ln("/e/g", "/e/sub/g"))
		s.writer.do(mkdir("/e/other"))
		s.writer.do(mv("/e/g", "/e/other/g"))
		file := statOf(&rpc.Ref{Inode: s.state.Query(stat("/e/other")).Attr.Inode, Path: []byte("g")})
		s.third.do(proto.CloneOf(file))
		s.third.hits(file)
		s.writer.waits(rm("/e/sub"))
	})
}

func TestANewSettingOrARestoreRecallsEverything(t *testing.T) {
	restore := &rpc.Edit{Op: &rpc.Edit_AcceptRestore{AcceptRestore: &rpc.AcceptRestore{Lineage: 1}}}
	for _, edit := range []*rpc.Edit{setReplication(2), restore} {
		withScene(t, func(s scene) {
			s.chore(edit)
			look := s.third.waits(stat("/e/g"))
			s.reader.pump()
			s.reader.misses(stat("/d/f"), stat("/"))
			s.third.got(look)
		})
	}
}

func TestARepeatedChangeWaitsForOpenRecalls(t *testing.T) {
	withScene(t, func(s scene) {
		first := s.writer.waits(mkdir("/d/new"))
		s.writer.reconnect()
		again := s.writer.sendAsItIs(first.request)
		if s.writer.pump(); again.done {
			t.Fatal("the repeated reply did not wait")
		}
		s.reader.pump()
		s.writer.got(again)
	})
}

func TestAHolderThatHearsNothingDelaysChangesOnce(t *testing.T) {
	withScene(t, func(s scene) {
		s.reader.do(stat("/e/g"))
		began, change := time.Now(), s.writer.waits(touch("/d/new"))
		for ; !change.done; s.writer.pump() {
			if s.reader.renew(); time.Since(began) > 1500*time.Millisecond {
				t.Fatal("the change still waits")
			}
			s.reader.serveOne()
			s.pass(10 * time.Millisecond)
		}
		s.reader.misses(stat("/d/new"), stat("/e/g"))
		s.writer.do(touch("/e/new"))

		s.reader.keepRenewing(5 * time.Second)
		s.reader.do(stat("/d/new"))
		s.reader.misses(stat("/d/new"))
		s.pass(time.Minute)
		s.reader.do(stat("/d/new"))
		s.reader.hits(stat("/d/new"))
	})
}

func TestTheTimerRunsFromBeforeTheRenewalWasSent(t *testing.T) {
	withScene(t, func(s scene) {
		s.reader.renew()
		s.reader.serveOne()
		s.pass(rpc.DelegationTime - time.Millisecond)
		s.reader.pump()
		s.reader.hits(stat("/d/f"))
		change := s.writer.waits(rm("/d/f"))
		s.pass(time.Millisecond)
		s.reader.misses(stat("/d/f"))
		s.pass(delegation.Lifetime - rpc.DelegationTime)
		s.writer.got(change)
	})
}

func TestABrokenStreamIsWaitedOutAndOneThatLeavesIsNot(t *testing.T) {
	withScene(t, func(s scene) {
		s.reader.reconnect()
		s.reader.misses(stat("/d/f"))
		s.pass(time.Millisecond)
		change := s.writer.waits(rm("/d/f"))
		s.pass(delegation.Lifetime)
		s.writer.got(change)
		s.reader.do(stat("/"))
		s.reader.misses(stat("/d/f"))

		s.third.do(stat("/e/g"))
		s.third.cache.Leave()
		s.third.pump()
		s.third.misses(stat("/e/g"))
		s.writer.do(rm("/e/g"))
	})
}

func TestRenewalsStopAMinuteAfterTheLastUse(t *testing.T) {
	withScene(t, func(s scene) {
		go s.reader.cache.Run(s.t.Context())
		for range 500 {
			s.pass(100 * time.Millisecond)
			s.reader.pump()
		}
		s.reader.hits(stat("/d/f"))
		for range 700 {
			s.pass(100 * time.Millisecond)
			s.reader.pump()
		}
		if held := s.reader.cache.Stats().Directories; held != 0 {
			t.Errorf("it still has %d directories", held)
		}
	})
}

func TestDelegationsThatAnswerNothingAreNotRenewed(t *testing.T) {
	withScene(t, func(s scene) {
		go s.third.cache.Run(s.t.Context())
		s.third.do(stat("/e/g"))
		s.pass(2 * time.Second)
		if len(s.due) > 0 {
			t.Fatal("the client renews")
		}
		s.third.misses(stat("/e/g"))
		s.pass(2 * renewInterval)
		s.third.pump()
		s.third.hits(stat("/e/g"))
	})
}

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

func TestAnEvictedDirectoryHoldsUpNoChange(t *testing.T) {
	withScene(t, func(s scene) {
		small := s.connect(1500)
		small.do(stat("/e/g"))
		small.do(stat("/d/f"))
		small.misses(stat("/e/g"))
		small.keepRenewing(time.Second)
		s.writer.do(touch("/e/new"))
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

func TestRefusalsAndTotalsThatShowAChangeWaitForItsRecall(t *testing.T) {
	rmdir := rm("/d")
	rmdir.GetRemove().Kind = rpc.Remove_DIRECTORY
	count := &rpc.Request{Caller: root, Op: &rpc.Request_Summarize{Summarize: &rpc.Summarize{Ref: at("/")}}}
	for name, test := range map[string]struct{ change, look *rpc.Request }{
		"not empty": {touch("/d/new"), rmdir},
		"denied":    {chmod("/d", 0o700), as(&rpc.Caller{Uid: 1, Gid: 1}, ls("/d"))},
		"count":     {touch("/d/new"), count},
	} {
		t.Run(name, func(t *testing.T) {
			withScene(t, func(s scene) {
				s.writer.waits(test.change)
				look := s.third.waits(test.look)
				s.reader.pump()
				s.third.got(look)
			})
		})
	}
}

func TestRemovingATreeRecallsAFileThatWasLinkedIntoItWhileLeased(t *testing.T) {
	withScene(t, func(s scene) {
		kept := s.writer.do(mkdir("/e/kept")).Attr.Inode
		s.writer.do(mkdir("/e/removed"))
		inode := s.writer.do(touch("/e/kept/f")).Attr.Inode
		s.writer.do(lease(inode))
		s.third.do(stat("/e/kept/f"))
		s.writer.do(ln("/e/kept/f", "/e/removed/f"))
		s.writer.do(release(inode))
		s.third.do(stat("/e/removed/f"))
		file := statOf(&rpc.Ref{Inode: kept, Path: []byte("f")})
		s.third.hits(file)
		s.writer.waits(rm("/e/removed"))
		s.third.pump()
		s.third.misses(file)
	})
}

// Each description visits all of the file's directories, under the namespace's lock.
func TestAFileWithManyLinksIsDescribedToItsAuthorOnce(t *testing.T) {
	withScene(t, func(s scene) {
		for i := range 50 {
			s.reader.do(mkdir(fmt.Sprint("/d/", i)))
			s.reader.do(ln("/d/f", fmt.Sprint("/d/", i, "/f")))
		}
		before := s.reader.cache.seen
		s.reader.do(chmod("/d/f", 0o600))
		if notices := s.reader.cache.seen - before; notices != 1 {
			t.Errorf("it got %d notices", notices)
		}
		s.reader.hits(stat("/d/f"), stat("/d/7/f"))
	})
}

func TestAHolderThatKeepsAnsweringLateLosesItsDelegations(t *testing.T) {
	withScene(t, func(s scene) {
		for i := range 20 {
			s.writer.do(mkdir(fmt.Sprint("/e/", i)))
		}
		waited := 0
		for i := range 20 {
			s.reader.renew()
			s.reader.do(stat(fmt.Sprint("/e/", i)))
			change := s.writer.try(touch(fmt.Sprint("/e/", i, "/new")))
			if !change.done {
				waited++
			}
			s.pass(700 * time.Millisecond)
			s.reader.pump()
			s.writer.got(change)
		}
		if waited > 2 {
			t.Errorf("%d of 20 changes waited for it", waited)
		}
	})
}

// Nobody has asked such a holder to hurry, so nothing would stop it from renewing for ever.
func TestAReplyDoesNotWaitForAHolderThatRenewsAfterItsTimerRanOut(t *testing.T) {
	for range 20 { // a reply waits for its holders in any order
		withScene(t, func(s scene) {
			s.pass(rpc.DelegationTime / 2)
			s.third.do(stat("/d/f"))
			wait, released := s.chore(setReplication(2)), false
			s.pass(rpc.DelegationTime * 2 / 3)
			wait.Then(func() { released = true })
			s.reader.holder.Renew(&rpc.HolderReport{Renew: 1}, time.Now())
			if s.third.pump(); !released {
				t.Fatal("the reply still waits")
			}
		})
	}
}

func TestAHolderThatAnswersNoRecallGetsNoMoreGrants(t *testing.T) {
	withScene(t, func(s scene) {
		holder, request := s.reader.holder, stat("/")
		request.SetWish(&rpc.Wish{})
		for range delegation.MaxHoldings + 1 {
			holder.Hear(&rpc.HolderReport{Evicted: []uint64{rpc.RootInode}})
			holder.Take(nil)
			s.state.QueryThen(request, func(reply *rpc.Reply, view namespace.Viewer) { holder.Queried(request, reply, view) })
		}
		if holder.HasNotices() {
			t.Error("the leader's list of its recalls grows without end")
		}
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
