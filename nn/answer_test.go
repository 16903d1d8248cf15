package nn

import (
	"testing"
	"time"

	"dfs/internal/clock"
	"dfs/internal/wake"
	"dfs/rpc"
)

// Only a change that went through the log shows that a majority follows this namenode.
func TestARefusalRenewsNoLeaseUnderAWrongClock(t *testing.T) {
	c := &clientStream{term: &term{server: new(server)}, wake: wake.New()}
	for _, name := range []string{"a", "b"} {
		c.clock.Hear(clock.Node{Name: name}, time.Now().Add(time.Hour).UnixNano())
	}
	c.clock.Vote(time.Hour)
	if c.clock.Correction() == 0 {
		t.Fatal("the clock is not corrected")
	}
	c.applied(new(rpc.Edit), &rpc.Reply{Error: errNotLeader})
	if proposed := c.outcomes[0].proposed; proposed != 0 {
		t.Fatalf("the refused change counts as proposed at %v", time.Unix(0, proposed))
	}
}
