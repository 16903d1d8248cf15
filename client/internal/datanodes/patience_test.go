package datanodes

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestPatienceGrowsOnlyIfSlowNodesCannotBeAvoided(t *testing.T) {
	for _, test := range []struct {
		name       string
		nodes      []string
		lastResort bool
		want       time.Duration
	}{
		{"one node, again and again", []string{"a", "a", "a", "a"}, false, basePatience},
		{"two nodes in turn", []string{"a", "b", "a", "b"}, false, 2 * basePatience},
		{"every node that is tried", []string{"a", "b", "c", "d"}, false, 8 * basePatience},
		{"the only node", []string{"a", "a", "a", "a"}, true, 8 * basePatience},
	} {
		synctest.Test(t, func(t *testing.T) {
			var p patience
			for _, node := range test.nodes {
				time.Sleep(shunTime)
				began := time.Now()
				time.Sleep(p.current())
				p.timedOut(node, began, test.lastResort)
			}
			if got := p.current(); got != test.want {
				t.Errorf("%s: the patience is %v, want %v", test.name, got, test.want)
			}
			time.Sleep(calmTime + time.Second)
			if got := p.current(); got != basePatience {
				t.Errorf("%s: after a calm the patience is %v", test.name, got)
			}
		})
	}
}
