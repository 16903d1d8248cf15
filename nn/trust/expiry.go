package trust

import "dfs/rpc"

// AddExpiries says in a status when each node's certificate expires. The dates come
// from the registry, so they are known also of a node that is down, or is refused.
func (n *Node) AddExpiries(status *rpc.ClusterStatus) {
	type node struct {
		role rpc.Role
		name string
	}
	expiries := map[node]int64{}
	for _, credential := range credentials.All(n.State) {
		if isNode(credential) {
			expiries[node{rpc.Role(credential.Role), credential.Name}] = n.issuedTo(credential).Expires()
		}
	}
	for _, namenode := range status.Namenodes {
		namenode.CertificateExpires = expiries[node{rpc.RoleNamenode, namenode.Name}]
	}
	for _, datanode := range status.Datanodes {
		datanode.CertificateExpires = expiries[node{rpc.RoleDatanode, datanode.Node.GetName()}]
	}
}
