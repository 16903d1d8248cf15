package placement

import "cmp"

// Rating says how well a node suits a new copy, apart from its rack.
type Rating struct {
	Fit     bool // false rules the node out
	Penalty int  // above zero, the node is used only to keep the rack rule
	Load    int  // among equals, the least wins
}

// sample is how many nodes Pick compares, of those on a best rack and without a penalty.
// Taking the best of a few spreads the load about as well as taking the best of all,
// and its cost does not grow with the cluster.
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
		if cost <= leastCost && rating.Penalty == 0 {
			flawless++
		}
		if !ok || cmp.Or(cost-bestCost, rating.Penalty-bestRating.Penalty, rating.Load-bestRating.Load) < 0 {
			best, bestCost, bestRating, ok = node, cost, rating, true
		}
	}
	return best, ok
}
