package placement

import "cmp"

// Rating is what a node is worth as a home for a copy, racks aside.
type Rating struct {
	Fit        bool // false rules the node out
	Reluctance int  // above zero, the node is used only to keep the rack rule
	Load       int  // among equals, the least wins
}

// sample is how many flawless nodes Pick compares. The best of a few spreads
// load about as well as the best of all, and costs the same in any cluster.
const sample = 4

// Pick chooses the node for a set's next copy. It looks at nodes from the index
// start on, wrapping around, so their order and start should be random. Rate
// must rule out the nodes that have a copy.
func Pick[N Node](set *Set, nodes []N, start int, rate func(N) Rating) (best N, ok bool) {
	var bestRating Rating
	var bestCost, flawless int
	leastCost := set.leastCost()
	for i := 0; i < len(nodes) && flawless < sample; i++ {
		node := nodes[(start+i)%len(nodes)]
		cost := set.cost(node.Rack())
		if ok && cost > bestCost {
			continue
		}
		rating := rate(node)
		if !rating.Fit {
			continue
		}
		if cost <= leastCost && rating.Reluctance == 0 {
			flawless++
		}
		if !ok || cmp.Or(cost-bestCost, rating.Reluctance-bestRating.Reluctance, rating.Load-bestRating.Load) < 0 {
			best, bestCost, bestRating, ok = node, cost, rating, true
		}
	}
	return best, ok
}
