package dircache

import (
	"fmt"
	"testing"
	"time"

	"dfs/nn/delegation"
	"dfs/nn/namespace"
	"dfs/rpc"
)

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
