package editlog

import (
	"context"
	"testing"
	"testing/synctest"
)

// lockTest is a loopLock whose loop only counts how often a caller advanced it.
type lockTest struct {
	*loopLock
	advances int
	// during is called in each advance, and its result asks for Run to be woken.
	during func() bool
	calls  chan func()
	events chan event
}

// withIdleLoop runs a test while Run's goroutine waits for one event.
func withIdleLoop(t *testing.T, test func(*testing.T, *lockTest)) {
	synctest.Test(t, func(t *testing.T) {
		k := &lockTest{during: func() bool { return false }, calls: make(chan func()), events: make(chan event, 1)}
		k.loopLock = newLoopLock(func(context.Context) bool {
			k.clearInput()
			k.advances++
			return k.during()
		})
		go func() { k.events <- k.awaitEvent(t.Context(), nil, k.calls) }()
		synctest.Wait()
		test(t, k)
	})
}

func (k *lockTest) want(t *testing.T, advances int, runWoken bool) {
	t.Helper()
	synctest.Wait()
	if woken := len(k.events) > 0; k.advances != advances || woken != runWoken {
		t.Errorf("callers advanced the loop %d times, want %d; Run was woken: %v", k.advances, advances, woken)
	}
}

func TestCallersRunAnIdleLoopWithoutWakingRun(t *testing.T) {
	withIdleLoop(t, func(t *testing.T, k *lockTest) {
		work := k.assist(k.notifyProposal)
		k.want(t, 0, false)
		work()
		k.notifyInput()
		k.want(t, 2, false)
		k.notifyProposal()
		k.want(t, 2, true)
	})
}

func TestInputThatComesWhileACallerRunsTheLoopIsNotLost(t *testing.T) {
	withIdleLoop(t, func(t *testing.T, k *lockTest) {
		k.during = func() bool {
			k.notifyInput()
			return false
		}
		k.notifyInput()
		k.want(t, 2, true)
	})
}

func TestAProposalIsLeftToRunIfTheLoopIsBusy(t *testing.T) {
	withIdleLoop(t, func(t *testing.T, k *lockTest) {
		first := k.assist(func() {})
		k.assist(k.notifyProposal)()
		k.want(t, 0, false)
		first()
		k.want(t, 1, true)
	})
}

func TestACallerWakesRunWhenTheLoopAsks(t *testing.T) {
	withIdleLoop(t, func(t *testing.T, k *lockTest) {
		k.during = func() bool { return true }
		k.notifyInput()
		k.want(t, 1, true)
	})
}

func TestRunPassesACallToACallerThatWaitsForTheDisk(t *testing.T) {
	withIdleLoop(t, func(t *testing.T, k *lockTest) {
		work, called := k.assist(func() {}), false
		k.calls <- func() { called = true }
		k.during = func() bool {
			(<-k.calls)()
			return false
		}
		work()
		if event := <-k.events; !called || event.call != nil {
			t.Error("the caller did not get the call, or Run got it too")
		}
	})
}

func TestInputFromBeforeAWaitWakesRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := newLoopLock(nil)
		k.notifyInput()
		if event := k.awaitEvent(t.Context(), nil, nil); event.canceled || event.tick {
			t.Errorf("the event is %+v", event)
		}
	})
}
