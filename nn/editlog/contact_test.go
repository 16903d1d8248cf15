package editlog

import (
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/raft/v3/raftpb"
)

func TestANewLeaderKnowsSinceWhenNoOtherHasLed(t *testing.T) {
	for name, test := range map[string]struct {
		fault  func(*cluster)
		proven time.Duration // of the time before the election
	}{
		"killed": {func(c *cluster) { c.crash("nn1") }, electionTimeout - 2*tickInterval},
		"handed over": {func(c *cluster) {
			must(c.t, c.leader().stop())
			c.stop("nn1")
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, three, func(t *testing.T, c *cluster) {
				c.leader().commitUpTo(t, 5)
				time.Sleep(time.Minute)
				confirmed := time.Now()
				must(t, c.leader().log.Barrier(t.Context()))
				synctest.Wait()
				test.fault(c)
				lastLed := *c.leader().lastLed.Load()
				if lastLed.Before(confirmed) || time.Since(lastLed) < test.proven {
					t.Errorf("the old leader was confirmed %v ago, and the new one says %v", time.Since(confirmed), time.Since(lastLed))
				}
			})
		})
	}
}

// The candidate itself may have lost touch with the old leader long before its voter did.
func TestAVoteSaysWhenItsVoterLastHeardALeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var candidate, voter leaderContact
		candidate.noteNow()
		time.Sleep(time.Minute)
		voter.noteReceived(&raftpb.Message{Type: new(raftpb.MsgHeartbeat)})
		time.Sleep(time.Second)
		vote := &raftpb.Message{Type: new(raftpb.MsgVoteResp)}
		voter.markVote(vote)
		if candidate.noteReceived(vote); time.Since(candidate.last) != time.Second {
			t.Errorf("the candidate counts from %v ago", time.Since(candidate.last))
		}
		if candidate.noteReceived(&raftpb.Message{Type: new(raftpb.MsgVoteResp)}); time.Since(candidate.last) != 0 {
			t.Errorf("after an older version's vote, it counts from %v ago", time.Since(candidate.last))
		}
	})
}
