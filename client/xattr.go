package client

import (
	"context"
	"strconv"

	"dfs/rpc"
)

// GetXattr returns an extended attribute, such as user.dfs.replicas.
func (c *Client) GetXattr(ctx context.Context, name, attribute string) ([]byte, error) {
	return c.forPath("getxattr", name).GetXattr(ctx, PathRef(name), attribute)
}

// ListXattrs returns the names of a file's extended attributes, without the user.dfs. ones.
func (c *Client) ListXattrs(ctx context.Context, name string) ([]string, error) {
	attributes, err := c.forPath("listxattr", name).ListXattrs(ctx, PathRef(name))
	var names []string
	for _, attribute := range attributes {
		names = append(names, string(attribute))
	}
	return names, err
}

// SetXattr sets an extended attribute.
func (c *Client) SetXattr(ctx context.Context, name, attribute string, value []byte) error {
	set := &rpc.SetXattr{Ref: PathRef(name), Name: []byte(attribute), Value: value}
	return errorOf(c.forPath("setxattr", name).SetXattr(ctx, set))
}

// RemoveXattr removes an extended attribute.
func (c *Client) RemoveXattr(ctx context.Context, name, attribute string) error {
	set := &rpc.SetXattr{Ref: PathRef(name), Name: []byte(attribute), Remove: true}
	return errorOf(c.forPath("removexattr", name).SetXattr(ctx, set))
}

// SetReplication sets how many replicas a file wants, or a directory's new entries.
func (c *Client) SetReplication(ctx context.Context, name string, replicas int) error {
	return c.SetXattr(ctx, name, rpc.ReplicationXattr, []byte(strconv.Itoa(replicas)))
}
