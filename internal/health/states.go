package health

import (
	"time"

	"dfs/rpc"
)

// Diverged says that a namenode's state differs from the majority's, and is not yet replaced.
func Diverged(node *rpc.NamenodeStatus) bool {
	return node.Divergence != nil && !node.Divergence.Repaired
}

func (r *Report) states(status *rpc.ClusterStatus) {
	if status.StatesSplit {
		r.add(Danger, "the namenodes hold different states, and no majority agrees on one, so nothing is replaced, repaired or freed",
			"Start the namenodes that are down. If none is, stop them all, copy their folders, and run dfs admin restore on the one that you trust.")
	}
	for _, node := range status.Namenodes {
		advice := "Check the memory and the disk of that machine. Its old log is kept as edits.old-N in its folder."
		if Diverged(node) {
			r.add(Warning, "the state of "+node.Name+" differs from the majority's, so it has stopped serving until it has their image", advice)
		} else if node.Divergence != nil {
			r.add(Note, "the state of "+node.Name+" differed from the majority's at "+time.Unix(0, node.Divergence.Time).Format(time.DateTime)+", and was replaced", advice)
		}
	}
}
