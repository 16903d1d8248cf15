package frontend

import (
	"context"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"dfs/internal/require"
	"dfs/internal/settings"
	"dfs/nn/delegation"
	"dfs/nn/leader"
	"dfs/nn/memlog"
	"dfs/rpc"
)

func (c *cluster) raiseLevel() {
	raise := &rpc.RaiseLevel{Level: uint32(delegation.FirstLevel), Defaults: settings.Defaults()}
	require.OK(c.t, c.Term.Commit(&rpc.Edit{Op: &rpc.Edit_RaiseLevel{RaiseLevel: raise}}))
}

func (s *fakeStream) report(report *rpc.HolderReport, requests ...*rpc.Request) {
	for _, request := range requests {
		s.lastID++
		request.Id = s.lastID
	}
	s.requests <- &rpc.Requests{Session: s.session, Floor: 1, Holder: report, Requests: requests}
	s.arrived.Raise()
}

// askFor asks for a directory's delegation, and returns the notices that come with the reply.
func (s *fakeStream) askFor(path string) *rpc.Notices {
	s.t.Helper()
	request := stat(path)
	request.SetWish(&rpc.Wish{})
	s.report(&rpc.HolderReport{Renew: 1}, request)
	return s.expect(rpc.Code_OK).Notices
}

func (s *fakeStream) expectSilence() {
	s.t.Helper()
	for synctest.Wait(); len(s.replies) > 0; {
		if message := <-s.replies; len(message.Replies) > 0 {
			s.t.Fatalf("got %v", message)
		}
	}
}

// withHolders gives two streams with sessions, which both hold / and /a.
func withHolders(t *testing.T, hello *rpc.Hello, test func(c *cluster, one, other *fakeStream)) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		close(c.started)
		c.raiseLevel()
		streams := []*fakeStream{c.dialWith(rpc.RoleAdmin, hello), c.dial(rpc.RoleAdmin)}
		for _, s := range streams {
			s.send(startSession())
			s.session = s.expect(rpc.Code_OK).Replies[0].Session
		}
		streams[0].send(mkdir("/a"), mkdir("/b"))
		streams[0].expect(rpc.Code_OK, rpc.Code_OK)
		for _, s := range streams {
			if notices := s.askFor("/a"); len(notices.GetNotices()) != 2 || notices.Renewed != 1 {
				t.Fatalf("the notices are %v", notices)
			}
		}
		test(c, streams[0], streams[1])
	})
}

func TestNothingIsGrantedWhileAnOlderNamenodeCouldLead(t *testing.T) {
	_, s := connect(t)
	if notices := s.askFor("/"); notices != nil {
		t.Errorf("at the first level, the notices are %v", notices)
	}
}

func TestAParkedReplyHoldsUpNoOtherRequestOfItsStream(t *testing.T) {
	withHolders(t, &rpc.Hello{}, func(_ *cluster, s, holder *fakeStream) {
		s.send(mkdir("/a/new"))
		s.send(stat("/a/new"))
		s.expectSilence()
		s.send(mkdir("/b/missing/new"))
		s.expect(rpc.Code_NOT_FOUND)
		if recall := holder.receive(); !recall.Notices.GetUrgent() || !recall.Unconfirmed {
			t.Fatalf("the holder got %v", recall)
		}
		holder.report(&rpc.HolderReport{Seen: 3})
		s.expect(rpc.Code_OK, rpc.Code_OK)
	})
}

func TestAParkedChangeCanBeAcknowledgedAndAwaitedOnAnotherStream(t *testing.T) {
	withHolders(t, &rpc.Hello{KnowsParked: true}, func(c *cluster, s, holder *fakeStream) {
		s.send(mkdir("/a/new"))
		early := s.expect(rpc.Code_OK).Replies[0]
		if !early.Parked || early.Attr == nil {
			t.Fatalf("the first reply is %v", early)
		}
		s.report(&rpc.HolderReport{Seen: 3})
		again := c.dial(rpc.RoleAdmin)
		again.send(&rpc.Request{Op: &rpc.Request_AwaitRecalls{AwaitRecalls: &rpc.AwaitRecalls{}}})
		s.expectSilence()
		again.expectSilence()
		holder.report(&rpc.HolderReport{Seen: 3})
		again.expect(rpc.Code_OK)
		if last := s.expect(rpc.Code_OK).Replies[0]; last.Parked || last.Id != early.Id {
			t.Errorf("the second reply is %v", last)
		}
	})
}

func TestHoldersThatRecallEachOtherDoNotWaitForATimer(t *testing.T) {
	withHolders(t, &rpc.Hello{}, func(_ *cluster, one, other *fakeStream) {
		began := time.Now()
		one.send(mkdir("/a/one"))
		synctest.Wait()
		other.send(mkdir("/other"))
		for _, s := range []*fakeStream{one, other} {
			s.expectSilence()
		}
		for _, s := range []*fakeStream{one, other} {
			s.report(&rpc.HolderReport{Seen: 4})
		}
		for _, s := range []*fakeStream{one, other} {
			s.expect(rpc.Code_OK)
		}
		if waited := time.Since(began); waited > 0 {
			t.Errorf("they waited for %v", waited)
		}
	})
}

func TestAnAdminWaitsForRecallsAndAChoreDoesNot(t *testing.T) {
	withHolders(t, &rpc.Hello{}, func(c *cluster, _, _ *fakeStream) {
		began := time.Now()
		configure := &rpc.Edit{Op: &rpc.Edit_Configure{Configure: &rpc.Configure{Settings: map[string]int64{"replication": 2}}}}
		waited := make(chan time.Duration)
		go func() {
			_ = c.Term.Commit(configure)
			waited <- time.Since(began)
		}()
		synctest.Wait()
		require.OK(t, c.Term.Commit(leader.ExpireSession(1)))
		if chore, admin := time.Since(began), <-waited; chore != 0 || admin != delegation.Lifetime {
			t.Errorf("the chore waited for %v, and the admin for %v", chore, admin)
		}
	})
}

func TestANewLeaderWaitsForTheHoldersOfTheLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		c.EarlierHoldersExpire = time.Now().Add(400 * time.Millisecond)
		s := c.dial(rpc.RoleAdmin)
		s.send(stat("/"))
		if s.expect(rpc.Code_OK); !time.Now().Equal(c.EarlierHoldersExpire) {
			t.Errorf("it answered %v from their end", time.Since(c.EarlierHoldersExpire))
		}
	})
}

// deposedLog is the log of a leader that no majority confirms.
type deposedLog struct{ *memlog.Log }

func (deposedLog) Barrier(context.Context) error { return leader.ErrNotLeader }

func TestADeposedLeaderRenewsNoTimer(t *testing.T) {
	withHolders(t, &rpc.Hello{}, func(c *cluster, s, _ *fakeStream) {
		synctest.Wait()
		c.Term = leader.NewTerm(1, deposedLog{}, c.State, nil)
		s.report(&rpc.HolderReport{Renew: 2})
		if last := s.receive(); last.End == nil || last.Notices != nil {
			t.Errorf("it sent %v", last)
		}
	})
}

// endingLog ends the term just after a majority has confirmed it.
type endingLog struct {
	*memlog.Log
	end func()
}

func (l endingLog) Barrier(context.Context) error {
	l.end()
	return nil
}

// The edits that are applied after a term's end recall nothing, and its holders' timers still run.
func TestAQueryShowsNothingFromAfterItsTerm(t *testing.T) {
	withHolders(t, &rpc.Hello{}, func(c *cluster, s, _ *fakeStream) {
		synctest.Wait()
		c.Term = leader.NewTerm(1, endingLog{end: func() { c.Term.End() }}, c.State, nil)
		request := stat("/b")
		request.SetWish(&rpc.Wish{})
		s.send(request)
		if last := s.receive(); last.End == nil || last.Notices != nil {
			t.Errorf("it sent %v", last)
		}
	})
}

func TestParkedRepliesAreBoundedForAClientThatReadsNothing(t *testing.T) {
	withHolders(t, &rpc.Hello{}, func(c *cluster, s, holder *fakeStream) {
		deaf, answered := c.dial(rpc.RoleAdmin), 0
		synctest.Wait()
		for len(deaf.replies) < cap(deaf.replies) {
			deaf.replies <- &rpc.Replies{}
		}
		c.Observe = func(request *rpc.Request, _ *rpc.Reply, _ time.Duration) {
			if request.GetAwaitRecalls() != nil {
				answered++
			}
		}
		for range 4 {
			holder.askFor("/a")
			s.send(mkdir(fmt.Sprint("/a/", s.lastID)))
			synctest.Wait()
			var queries []*rpc.Request
			for range maxParkedQueries {
				queries = append(queries, &rpc.Request{Op: &rpc.Request_AwaitRecalls{AwaitRecalls: &rpc.AwaitRecalls{}}})
			}
			deaf.send(queries...)
			synctest.Wait()
			holder.report(&rpc.HolderReport{Seen: math.MaxUint64})
			s.report(&rpc.HolderReport{Seen: math.MaxUint64})
			time.Sleep(time.Minute) // which ends the directory's pause
		}
		if synctest.Wait(); answered > maxParkedQueries+1 {
			t.Errorf("the leader keeps %d replies", answered)
		}
		deaf.Close()
		for message := range deaf.replies {
			if message.End != nil {
				break
			}
		}
	})
}
