package repair

import (
	"dfs/nn/placement"
	"dfs/rpc"
)

// targetPicker chooses the nodes that repair puts new copies on. A choice starts with
// begin, and goes on with one pick for each copy.
type targetPicker struct {
	env      *env
	nodes    *registry
	tasks    *taskTable
	excluded *exclusions

	rated int // counts the nodes considered, which the dispatcher counts as work
}

// begin starts a choice that passes over the nodes of some of a block's copies.
func (tp *targetPicker) begin(s *survey, excluded func(*blockCopy) bool) {
	tp.excluded.resetTo(s, excluded)
}

// beginBeside starts a choice of nodes for more copies of a form. A node with a short or
// corrupt copy may be chosen, because the new copy replaces that one.
func (tp *targetPicker) beginBeside(s *survey, f form) {
	tp.begin(s, func(c *blockCopy) bool { return c.is(f, intact) || !c.has(staying) })
}

// pick chooses a node for one copy, and adds its rack to the set. If suits is not nil, it
// must accept the node. The node may be too busy: waiting is better than breaking the rack rule.
func (tp *targetPicker) pick(set *placement.Set, f form, p priority, suits func(*node) bool) (*node, bool) {
	window, bytes, candidates := tp.tasks.windowFor(p), int64(f.length), tp.nodes.serving
	target, ok := placement.Pick(set, candidates, tp.env.random.IntN(len(candidates)+1), func(n *node) placement.Rating {
		tp.rated++
		space := n.disks.free - n.pending.arriving
		if p > toMove {
			space = n.writable()
		}
		// A slow disk is used only for a block that one more loss would destroy.
		prompt := n.disks.writePace == rpc.Disk_PROMPT
		usable := prompt || n.disks.writePace == rpc.Disk_SLOW && p == toRescue
		if tp.excluded.has(n) || !n.obeys(tp.env.position) || !usable || space < bytes || suits != nil && !suits(n) {
			return placement.Rating{}
		}
		penalty := rank(!prompt, tp.env.now.Before(n.avoidUntil), n.pending.inbound >= window, space-n.pending.openGrowth < bytes)
		return placement.Rating{Fit: true, Penalty: penalty, Load: int(n.pending.inbound)}
	})
	if ok {
		set.Add(target.rack)
		tp.excluded.add(target)
	}
	return target, ok
}
