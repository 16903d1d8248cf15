package session

import (
	"testing"
	"time"

	"dfs/rpc"
)

func TestTheMostInformativeFailureIsKeptAndSetsTheWait(t *testing.T) {
	const down, follower, refused = rpc.Code_UNAVAILABLE, rpc.Code_NOT_LEADER, rpc.Code_UNAUTHENTICATED
	for _, test := range []struct {
		failures  []rpc.Code
		namenodes int
		reported  rpc.Code
		wait      time.Duration
	}{
		{nil, 3, down, ConnectTimeout},
		{[]rpc.Code{down}, 3, down, ConnectTimeout},
		{[]rpc.Code{down, follower, down}, 3, down, failoverTimeout},
		{[]rpc.Code{follower}, 1, down, ConnectTimeout},
		{[]rpc.Code{follower, refused, follower, down}, 3, refused, ConnectTimeout / 2},
		{[]rpc.Code{refused}, 1, refused, 0},
	} {
		finder := &leaderFinder{config: &Config{Logger: discard}}
		for _, code := range test.failures {
			finder.noteFailure("nn", &rpc.Error{Code: code})
		}
		reported, wait := explainNoLeader(finder.lastFailure()).Code, leaderWaitLimit(finder.lastFailure(), test.namenodes)
		if reported != test.reported || wait != test.wait {
			t.Errorf("after %v: got %v and %v, want %v and %v", test.failures, reported, wait, test.reported, test.wait)
		}
	}
}

func TestEverySilentNamenodeIsNamed(t *testing.T) {
	finder := &leaderFinder{config: &Config{Logger: discard}}
	finder.noteAnswer("c:1", false) // asked, and its machine is off
	finder.noteFailure("a:1", &rpc.Error{Code: rpc.Code_UNAVAILABLE})
	finder.noteFailure("b:1", &rpc.Error{Code: rpc.Code_NOT_LEADER})
	const want = "no answer from a:1, c:1; up, and waiting for a majority: b:1"
	if got := finder.lastFailure(); got.Error() != want || got.Code != rpc.Code_NOT_LEADER {
		t.Errorf("got %v", got)
	}
}
