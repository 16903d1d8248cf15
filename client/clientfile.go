package client

import (
	"context"

	"dfs/internal/config"
	"dfs/internal/pki"
)

// LoadConfig reads a client file, and the certificate that it names. For "" it
// reads $DFS_CLUSTER, else the user's or the machine's default.
func LoadConfig(clusterFile string) (Config, error) {
	cluster, err := config.LoadCluster(clusterFile)
	if err != nil {
		return Config{}, err
	}
	keys, err := pki.Open(cluster.KeysFolder())
	return Config{Namenodes: cluster.Endpoints(), Cluster: cluster.ID, Place: cluster.Place(), Keys: keys.Wire(), File: cluster.Path}, err
}

// Open connects to the cluster that a client file names. See LoadConfig.
func Open(ctx context.Context, clusterFile string) (*Client, error) {
	config, err := LoadConfig(clusterFile)
	if err != nil {
		return nil, err
	}
	return Connect(ctx, config)
}
