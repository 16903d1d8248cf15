package client

import (
	"context"
	"strconv"

	"dfs/rpc"
)

// GetXattr returns an extended attribute, such as user.dfs.replicas.
func (c *Client) GetXattr(ctx context.Context, name, attribute string) ([]byte, error) {
	get := &rpc.GetXattr{Ref: PathRef(name), Name: []byte(attribute)}
	reply, err := c.onPath(ctx, "getxattr", name, &rpc.Request{Op: &rpc.Request_GetXattr{GetXattr: get}})
	return reply.GetValue(), err
}

// ListXattrs returns the names of a file's extended attributes, without the user.dfs. ones.
func (c *Client) ListXattrs(ctx context.Context, name string) ([]string, error) {
	list := &rpc.ListXattrs{Ref: PathRef(name)}
	reply, err := c.onPath(ctx, "listxattr", name, &rpc.Request{Op: &rpc.Request_ListXattrs{ListXattrs: list}})
	var names []string
	for _, attribute := range reply.GetNames() {
		names = append(names, string(attribute))
	}
	return names, err
}

// SetXattr sets an extended attribute.
func (c *Client) SetXattr(ctx context.Context, name, attribute string, value []byte) error {
	set := &rpc.SetXattr{Ref: PathRef(name), Name: []byte(attribute), Value: value}
	_, err := c.onPath(ctx, "setxattr", name, &rpc.Request{Op: &rpc.Request_SetXattr{SetXattr: set}})
	return err
}

// RemoveXattr removes an extended attribute.
func (c *Client) RemoveXattr(ctx context.Context, name, attribute string) error {
	set := &rpc.SetXattr{Ref: PathRef(name), Name: []byte(attribute), Remove: true}
	_, err := c.onPath(ctx, "removexattr", name, &rpc.Request{Op: &rpc.Request_SetXattr{SetXattr: set}})
	return err
}

// SetReplication sets how many replicas a file wants, or a directory's new entries.
func (c *Client) SetReplication(ctx context.Context, name string, replicas int) error {
	return c.SetXattr(ctx, name, rpc.ReplicationXattr, []byte(strconv.Itoa(replicas)))
}
