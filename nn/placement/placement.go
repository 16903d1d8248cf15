// Package placement says which datanodes are a good home for the copies of a
// block. Writing, copying, deleting and balancing all ask it, so they never undo
// each other's work. It has no clock, randomness or I/O.
//
// The rack rule: a block must stay readable after the loss of any one rack. If the
// cluster has too few racks for that, the copies must be spread as evenly as they can be.
// Three replicas lie on exactly two racks, so that a write crosses racks once.
package placement

import (
	"strings"

	"dfs/rpc"
)

// Rack is a small number that stands for a rack's name.
type Rack int

// Node is a datanode, as far as placement cares.
type Node interface{ Rack() Rack }

// Shape is how many copies a block has, and how many of them it takes to read it.
type Shape struct{ Copies, Needed int }

// Spare returns how many copies a block can lose.
func (s Shape) Spare() int { return s.Copies - s.Needed }

// Topology is the racks of the nodes that can be given copies.
type Topology struct {
	nodes int
	sizes []int // how many nodes each Rack has
	fit   []int // fit[n] is how many copies fit with at most n+1 to a rack
}

// NewTopology describes a cluster of these nodes.
func NewTopology[N Node](nodes []N) *Topology {
	t := &Topology{nodes: len(nodes)}
	for _, node := range nodes {
		t.sizes = extendTo(t.sizes, int(node.Rack()))
		depth := t.sizes[node.Rack()]
		t.sizes[node.Rack()]++
		t.fit = extendTo(t.fit, depth)
		t.fit[depth]++
	}
	for depth := 1; depth < len(t.fit); depth++ {
		t.fit[depth] += t.fit[depth-1]
	}
	return t
}

// Nodes returns how many nodes the cluster has.
func (t *Topology) Nodes() int { return t.nodes }

// rackLimit returns how many of a block's copies one rack may have.
func (t *Topology) rackLimit(shape Shape) int {
	for limit := max(shape.Spare(), 1); limit <= len(t.fit); limit++ {
		if t.fit[limit-1] >= shape.Copies {
			return limit
		}
	}
	return max(shape.Spare(), len(t.fit), 1)
}

// extendTo extends counts with zeros until it has the index.
func extendTo(counts []int, index int) []int {
	for len(counts) <= index {
		counts = append(counts, 0)
	}
	return counts
}

func countOf(counts []int, rack Rack) int {
	if int(rack) < len(counts) {
		return counts[rack]
	}
	return 0
}

// Distance orders places by how near they are: the same machine, the same host
// name, the same rack, then by the hops between racks such as /dc1/rack2.
func Distance(a, b *rpc.Place) int {
	switch {
	case a.GetMachine() != "" && a.GetMachine() == b.GetMachine():
		return 0
	case a.GetHost() != "" && a.GetHost() == b.GetHost():
		return 1
	}
	left, right := strings.Trim(a.GetRack(), "/"), strings.Trim(b.GetRack(), "/")
	for left != "" && right != "" {
		leftTop, leftRest, _ := strings.Cut(left, "/")
		rightTop, rightRest, _ := strings.Cut(right, "/")
		if leftTop != rightTop {
			break
		}
		left, right = leftRest, rightRest
	}
	return 2 + depthOf(left) + depthOf(right)
}

func depthOf(path string) int {
	if path == "" {
		return 0
	}
	return strings.Count(path, "/") + 1
}
