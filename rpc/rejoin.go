package rpc

import (
	"context"
	"strconv"

	"google.golang.org/grpc/metadata"
)

// disksHeader goes with Trust.Join. It has the identity on a datanode's disks, in hex.
const disksHeader = "dfs-disks-identity"

// WithDisksIdentity has a call of Trust.Join say whose disks the datanode brings. It is 0 for empty ones.
func WithDisksIdentity(ctx context.Context, identity uint64) context.Context {
	return metadata.AppendToOutgoingContext(ctx, disksHeader, strconv.FormatUint(identity, 16))
}

// DisksIdentity returns what the caller gave to WithDisksIdentity, or 0.
func DisksIdentity(ctx context.Context) (identity uint64) {
	if values := metadata.ValueFromIncomingContext(ctx, disksHeader); len(values) > 0 {
		identity, _ = strconv.ParseUint(values[0], 16, 64) // the check only guards the caller against a mistake
	}
	return identity
}
