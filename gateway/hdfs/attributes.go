package hdfs

import (
	"slices"
	"strings"
	"syscall"

	"dfs/client"
	"dfs/gateway/hadoop"
	"dfs/gateway/hdfs/wire"
	"dfs/internal/access"
	"dfs/rpc"
)

func (c *call) setReplication(r *wire.SetReplicationRequest) (*wire.BoolReply, error) {
	name := c.path(r.GetPath())
	if r.GetReplication() == 0 {
		return nil, rpc.Errorf(rpc.Code_INVALID, "a file needs at least one replica")
	}
	return boolean(c.fs.SetReplication(c.ctx, name, int(r.GetReplication())))
}

func (c *call) setPermission(r *wire.SetPermissionRequest) (*wire.Empty, error) {
	return done(asMissing(c.fs.SetPermission(c.ctx, c.path(r.GetPath()), r.Permission.GetMode()&hadoop.ModeBits)))
}

func (c *call) setOwner(r *wire.SetOwnerRequest) (*wire.Empty, error) {
	return done(asMissing(c.fs.SetOwner(c.ctx, c.path(r.GetPath()), r.GetOwner(), r.GetGroup())))
}

func (c *call) setTimes(r *wire.SetTimesRequest) (*wire.Empty, error) {
	name, modified, accessed := c.path(r.GetPath()), r.GetModified(), r.GetAccessed()
	if min(modified, accessed) < hadoop.KeepTime || max(modified, accessed) > hadoop.MaxTime {
		return nil, rpc.Errorf(rpc.Code_INVALID, "a time is from 0 to %d milliseconds, or -1 to keep it", int64(hadoop.MaxTime))
	}
	return done(asMissing(c.fs.SetTimes(c.ctx, name, modified, accessed)))
}

// xattrSpaces are the prefixes of names, in the order of Hadoop's numbers.
var xattrSpaces = []string{"user", "trusted", "security", "system", "raw"}

func xattrName(xattr *wire.Xattr) string {
	return xattrSpaces[min(xattr.GetSpace(), uint32(len(xattrSpaces)-1))] + "." + xattr.GetName()
}

func addXattr(reply *wire.XattrsReply, name string, value []byte) {
	prefix, rest, _ := strings.Cut(name, ".")
	if space := slices.Index(xattrSpaces, prefix); space >= 0 {
		reply.Xattrs = append(reply.Xattrs, &wire.Xattr{Space: new(uint32(space)), Name: &rest, Value: value})
	}
}

func (c *call) getXattrs(r *wire.XattrsRequest) (*wire.XattrsReply, error) {
	var names []string
	for _, xattr := range r.Xattrs {
		names = append(names, xattrName(xattr))
	}
	slices.Sort(names) // a name that is repeated must not make the reply larger
	reply := new(wire.XattrsReply)
	return reply, asMissing(c.fs.Xattrs(c.ctx, c.path(r.GetPath()), slices.Compact(names), func(name string, value []byte) error {
		addXattr(reply, name, value)
		return nil
	}))
}

func (c *call) listXattrs(r *wire.PathRequest) (*wire.XattrsReply, error) {
	names, err := c.Client.ListXattrs(c.ctx, c.path(r.GetPath()))
	reply := new(wire.XattrsReply)
	for _, name := range names {
		addXattr(reply, name, nil)
	}
	return reply, asMissing(err)
}

// The flags of a create, and of setting an extended attribute.
const (
	mayBeMissing = 1
	mayExist     = 2
)

func (c *call) setXattr(r *wire.XattrRequest) (*wire.Empty, error) {
	flags := r.GetFlags() & (mayBeMissing | mayExist)
	_, err := c.Client.ByRef().SetXattr(c.ctx, &rpc.SetXattr{
		Ref: client.PathRef(c.path(r.GetPath())), Name: []byte(xattrName(r.Xattr)), Value: r.Xattr.Value,
		MustCreate: flags == mayBeMissing, MustReplace: flags == mayExist,
	})
	return done(asMissing(err))
}

func (c *call) removeXattr(r *wire.XattrRequest) (*wire.Empty, error) {
	return done(asMissing(c.Client.RemoveXattr(c.ctx, c.path(r.GetPath()), xattrName(r.Xattr))))
}

func (c *call) aclStatus(r *wire.PathRequest) (*wire.ACLReply, error) {
	attr, err := c.Client.ByRef().Stat(c.ctx, c.ref(r.GetPath()))
	if err != nil {
		return nil, asMissing(err)
	}
	acl := c.fs.ACLStatus(attr)
	status := &wire.ACLReply_Status{
		Owner: &acl.Owner, Group: &acl.Group, Sticky: new(acl.Permission&syscall.S_ISVTX != 0), Permission: &wire.Permission{Mode: &acl.Permission},
	}
	for _, e := range acl.Entries {
		entry := &wire.ACLEntry{Type: new(uint32(e.Type)), IsDefault: &e.Default, Rights: new(uint32(e.Rights))}
		if e.Name != "" {
			entry.Name = &e.Name
		}
		status.Entries = append(status.Entries, entry)
	}
	return &wire.ACLReply{Status: status}, nil
}

func changeACL(operation hadoop.ACLOperation) method {
	return change(func(c *call, r *wire.ACLRequest) (*wire.Empty, error) {
		const most = 1024 // far more than a file takes; each name costs a search of the user database
		ref := c.ref(r.GetPath())
		if len(r.Entries) > most {
			return nil, rpc.Errorf(rpc.Code_TOO_BIG, "an ACL cannot have %d entries", len(r.Entries))
		}
		var entries []hadoop.ACLEntry
		for _, e := range r.Entries {
			entries = append(entries, hadoop.ACLEntry{
				Default: e.GetIsDefault(), Type: hadoop.ACLType(e.GetType()), Name: e.GetName(), Rights: access.Rights(e.GetRights() & 7),
			})
		}
		return done(asMissing(c.fs.ChangeACL(c.ctx, ref, operation, entries)))
	})
}
