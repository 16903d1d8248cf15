package dircache

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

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
