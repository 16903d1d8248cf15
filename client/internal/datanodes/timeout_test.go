package datanodes

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTimeoutGrowsOnlyIfSlowNodesCannotBeAvoided(t *testing.T) {
	for _, test := range []struct {
		name       string
		nodes      []string
		lastResort bool
		want       time.Duration
	}{
		{"one node, again and again", []string{"a", "a", "a", "a"}, false, baseTimeout},
		{"two nodes alternately", []string{"a", "b", "a", "b"}, false, 2 * baseTimeout},
		{"every node that is tried", []string{"a", "b", "c", "d"}, false, 8 * baseTimeout},
		{"the only node", []string{"a", "a", "a", "a"}, true, 8 * baseTimeout},
	} {
		synctest.Test(t, func(t *testing.T) {
			var p adaptiveTimeout
			for _, node := range test.nodes {
				time.Sleep(suspectTime)
				began := time.Now()
				time.Sleep(p.current())
				p.timedOut(node, began, test.lastResort)
			}
			if got := p.current(); got != test.want {
				t.Errorf("%s: the timeout is %v, want %v", test.name, got, test.want)
			}
			time.Sleep(resetTime + time.Second)
			if got := p.current(); got != baseTimeout {
				t.Errorf("%s: after a quiet minute the timeout is %v", test.name, got)
			}
		})
	}
}
