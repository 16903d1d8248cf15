package repair

import "testing"

func filledNodes(percents ...int64) (nodes []*node) {
	for _, percent := range percents {
		n := liveNode()
		n.disks.used, n.disks.capacity = percent*mib, 100*mib
		nodes = append(nodes, n)
	}
	return nodes
}

func TestBalancingStopsAtASmallerGapThanItStartsAt(t *testing.T) {
	var b balance
	for _, step := range []struct {
		gap    int64
		needed bool
	}{{8, false}, {12, true}, {8, true}, {4, false}, {8, false}} {
		b.measure(filledNodes(50-step.gap, 50+step.gap), true)
		same(t, "balancing", b.needed, step.needed)
	}
}

func TestOnlyADrainIsBalancedBeforeAllNodesHaveReported(t *testing.T) {
	var b balance
	nodes := filledNodes(10, 90)
	b.measure(nodes, false)
	same(t, "balancing", b.needed, false)
	nodes[0].disks.overflow = mib
	b.measure(nodes, false)
	same(t, "bytes to move for a drain", b.bytesToMove, mib)
	same(t, "the emptier node gives to the fuller", b.shouldShrink(nodes[0]) && b.improves(nodes[0], nodes[1], mib), true)
}
