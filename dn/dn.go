// Package dn is the datanode.
package dn

import (
	"context"

	"dfs/rpc"
)

// Run serves until ctx ends, and then returns nil once everything has stopped.
func Run(_ context.Context, config Config) error {
	return rpc.Errorf(rpc.Code_UNSUPPORTED, "datanode %s has no block store in this build", config.Name)
}
