package placement

import (
	"math/rand/v2"
	"slices"
	"testing"

	"dfs/rpc"
)

type node struct {
	rack  Rack
	taken bool
}

func (n *node) Rack() Rack { return n.rack }

func clusterOf(sizes ...int) (nodes []*node) {
	for rack, size := range sizes {
		for range size {
			nodes = append(nodes, &node{rack: Rack(rack)})
		}
	}
	return nodes
}

func setOf(nodes []*node, shape Shape, racks ...Rack) *Set {
	set := &Set{}
	set.Reset(NewTopology(nodes), shape)
	for _, rack := range racks {
		set.Add(rack)
	}
	return set
}

// Whatever Pick builds, repair must not want to move.
func TestPicksKeepTheRule(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	shapes := []Shape{{1, 1}, {2, 1}, {3, 1}, {4, 1}, {7, 1}, {5, 3}, {9, 6}, {14, 10}}
	for range 5000 {
		sizes := make([]int, 1+random.IntN(6))
		for rack := range sizes {
			sizes[rack] = 1 + random.IntN(6)
		}
		nodes, shape := clusterOf(sizes...), shapes[random.IntN(len(shapes))]
		random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
		set := setOf(nodes, shape)
		set.FirstIsLocal = random.IntN(2) == 0
		for range min(shape.Copies, len(nodes)) {
			picked, ok := Pick(set, nodes, random.IntN(100), func(n *node) Rating {
				return Rating{Fit: !n.taken, Penalty: random.IntN(2), Load: random.IntN(10)}
			})
			if !ok || picked.taken {
				t.Fatalf("%v on racks of %v: no fresh node after %v", shape, sizes, set.members)
			}
			picked.taken = true
			set.Add(picked.rack)
		}
		survivable := 0
		for _, size := range sizes {
			survivable += min(size, shape.Spare())
		}
		if set.Misplaced() || survivable >= shape.Copies && !set.SurvivesRackLoss() || slices.Max(sizes) > 1 && set.Flaw() > 0 {
			t.Fatalf("%v on racks of %v: picked %v", shape, sizes, set.members)
		}
	}
}

func TestPickWeighsRackThenPenaltyThenLoad(t *testing.T) {
	nodes := clusterOf(1, 3)
	ratings := []Rating{{true, 0, 0}, {true, 2, 1}, {true, 1, 9}, {true, 1, 5}}
	picked, _ := Pick(setOf(nodes, Shape{2, 1}, 0), nodes, 0, func(n *node) Rating { return ratings[slices.Index(nodes, n)] })
	if picked != nodes[3] {
		t.Errorf("picked node %d", slices.Index(nodes, picked))
	}
}

func TestPickLooksAtFewNodes(t *testing.T) {
	for _, nodes := range [][]*node{clusterOf(1000), clusterOf(slices.Repeat([]int{20}, 50)...)} {
		rated := 0
		Pick(setOf(nodes, Shape{3, 1}, 0), nodes, 500, func(*node) Rating { rated++; return Rating{Fit: true} })
		if rated != sample {
			t.Errorf("rated %d nodes", rated)
		}
	}
}

func TestMisplaced(t *testing.T) {
	for _, test := range []struct {
		sizes []int
		shape Shape
		racks []Rack
		want  bool
	}{
		{[]int{4}, Shape{3, 1}, []Rack{0, 0, 0}, false},
		{[]int{4, 1}, Shape{3, 1}, []Rack{0, 0, 0}, true},
		{[]int{2, 2, 2}, Shape{3, 1}, []Rack{0, 1, 2}, false},
		{[]int{2, 2}, Shape{1, 1}, []Rack{0}, false},
		{[]int{4, 1}, Shape{5, 3}, []Rack{0, 0, 0, 0, 1}, false},
		{[]int{4, 2}, Shape{5, 3}, []Rack{0, 0, 0, 0, 1}, true},
		{[]int{4, 2, 1}, Shape{5, 3}, []Rack{0, 0, 0, 1, 1}, true},
	} {
		set := setOf(clusterOf(test.sizes...), test.shape, test.racks...)
		if set.Misplaced() != test.want {
			t.Errorf("%+v", test)
		}
		predicted := set.FlawWithout(0)
		set.Remove(0)
		if set.Flaw() != predicted {
			t.Errorf("%+v: the flaw without one is %d, not %d", test, set.Flaw(), predicted)
		}
	}
}

func TestDistance(t *testing.T) {
	reader := &rpc.Place{Rack: "/dc1/row1/rack1", Host: "h", Machine: "m"}
	places := []*rpc.Place{
		{Machine: "m"}, {Host: "h"}, {Rack: "/dc1/row1/rack1/"}, {Rack: "/dc1/row1/rack10"}, {Rack: "/dc1/row2/rack1"}, {Rack: "/dc2/row1/rack1"},
	}
	for i, place := range places[1:] {
		if Distance(reader, places[i]) >= Distance(reader, place) || Distance(reader, place) != Distance(place, reader) {
			t.Errorf("%v is not nearer than %v", places[i], place)
		}
	}
	if Distance(nil, nil) <= Distance(reader, places[1]) {
		t.Error("two unknown places are taken for one host")
	}
}
