package turns

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"dfs/rpc"
)

const file = 7

// scene is one file's lease, and what its waiters have heard.
type scene struct {
	*Table
	t *testing.T

	lock            sync.Mutex
	holder          uint64
	asked           []uint64
	invited, putOff []uint64
}

func play(t *testing.T, script func(*scene)) {
	synctest.Test(t, func(t *testing.T) {
		s := &scene{t: t, holder: 1}
		s.Table = NewTable(t.Context(), s)
		script(s)
	})
}

func (s *scene) Holder(uint64) uint64 {
	s.lock.Lock()
	defer s.lock.Unlock()
	return s.holder
}

func (s *scene) note(list *[]uint64, session uint64) {
	s.lock.Lock()
	defer s.lock.Unlock()
	*list = append(*list, session)
}

func (s *scene) Ask(session, _ uint64) { s.note(&s.asked, session) }

func (s *scene) await(session uint64) {
	s.Await(file, session, func(invited bool) {
		if invited {
			s.note(&s.invited, session)
		} else {
			s.note(&s.putOff, session)
		}
	})
	synctest.Wait()
}

func (s *scene) apply(session, holder uint64, request *rpc.Request) {
	s.lock.Lock()
	s.holder = holder
	s.lock.Unlock()
	s.Applied(&rpc.ClientEdit{Session: session, Request: request})
	synctest.Wait()
}

func (s *scene) release() {
	s.apply(s.Holder(file), 0, &rpc.Request{Op: &rpc.Request_Commit{Commit: &rpc.Commit{Inode: file, Release: true}}})
}

func (s *scene) take(session uint64) {
	s.t.Helper()
	if !s.MayTake(file, session) {
		s.t.Fatalf("session %d may not take the lease", session)
	}
	s.apply(session, session, &rpc.Request{Op: &rpc.Request_Lease{Lease: &rpc.Lease{Inode: file}}})
}

func (s *scene) expect(what string, list *[]uint64, want ...uint64) {
	s.t.Helper()
	synctest.Wait()
	s.lock.Lock()
	defer s.lock.Unlock()
	if got := slices.Compact(slices.Clone(*list)); !slices.Equal(got, want) {
		s.t.Fatalf("%s: %v, want %v", what, got, want)
	}
}

func TestFirstComeFirstServed(t *testing.T) {
	play(t, func(s *scene) {
		s.await(2)
		s.await(3)
		s.expect("asked", &s.asked, 1)
		s.release()
		if s.MayTake(file, 1) || s.MayTake(file, 3) {
			t.Fatal("a session may jump the queue")
		}
		s.await(1)
		s.take(2)
		s.expect("asked at the start of a turn", &s.asked, 1)
		time.Sleep(askInterval)
		s.expect("asked", &s.asked, 1, 2)
		s.release()
		s.take(3)
		s.release()
		s.take(1)
		s.expect("invited", &s.invited, 2, 3, 1)
		if s.count.Load() != 0 {
			t.Fatal("an empty queue stays")
		}
	})
}

func TestAWaiterKeepsItsPlaceOnlyWhileItAsks(t *testing.T) {
	play(t, func(s *scene) {
		s.await(2)
		s.await(3)
		s.await(4)
		time.Sleep(rpc.TurnWait + 2*askInterval)
		s.expect("put off", &s.putOff, 2, 3, 4)
		s.await(4)
		s.await(3)
		s.release()
		s.expect("invited while the first may yet ask", &s.invited)
		time.Sleep(replyTime + askInterval)
		s.expect("invited", &s.invited, 3)
		time.Sleep(replyTime + askInterval) // it never takes the lease
		s.expect("invited", &s.invited, 3, 4)
	})
}
