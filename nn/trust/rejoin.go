package trust

import (
	"dfs/nn/replicated"
	"dfs/rpc"
)

// checkDisks refuses a datanode that brings the disks of any other than the one that it replaces.
// That other may still be running on them. Identity is 0 if the disks are empty.
func (l *Leader) checkDisks(name string, identity uint64) error {
	if identity == 0 {
		return nil
	}
	for _, record := range replicated.Datanodes.All(l.State) {
		switch owner := record.Node.GetName(); {
		case record.Identity != identity:
		case owner == name:
			return nil
		default:
			return rpc.Errorf(rpc.Code_INVALID, "the disks hold the replicas of datanode %s: to join as that one, use dfs invite datanode %[1]s", owner)
		}
	}
	return rpc.Errorf(rpc.Code_INVALID,
		"the disks hold the replicas of a datanode that this cluster does not know: empty them, or join without them and add them to node.toml afterwards")
}
