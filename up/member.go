package up

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"dfs/internal/config"
	"dfs/rpc"
)

// Peers returns the namenodes of the data folder that a node lies in, by name,
// and nothing for a node that `dfs up` did not make.
//
// It refuses a data folder that was moved or copied since `dfs up` last ran
// there. Its client file still leads to the original cluster, where the node
// would be mistaken for the node that it is a copy of.
func Peers(node *config.Node) (map[string]*rpc.Endpoint, error) {
	if node.ClusterFile != sharedClientFile {
		return nil, nil
	}
	dir := filepath.Dir(node.Dir)
	client, err := node.Cluster()
	if err != nil {
		return nil, err
	}
	folders, err := nodeFolders(dir, rpc.RoleNamenode)
	if err != nil {
		return nil, err
	}
	peers := map[string]*rpc.Endpoint{}
	for _, folder := range folders {
		namenode, err := config.LoadNode(folder, rpc.RoleNamenode)
		if err != nil {
			continue // another namenode's bad folder must not keep this node from starting
		}
		local := namenodeSocket(namenode)
		if !slices.ContainsFunc(client.Namenodes, func(named config.Namenode) bool { return named.Socket == local.Socket }) {
			return nil, fmt.Errorf("%s has been moved or copied: run dfs up with --data there first", dir)
		}
		peers[namenode.Name] = &rpc.Endpoint{Socket: local.Socket, Owner: local.Owner}
	}
	return peers, nil
}

func namenodeSocket(namenode *config.Node) config.Namenode {
	return config.Namenode{Socket: config.Socket(namenode.Dir), Owner: uint32(os.Geteuid())}
}
