package namespace

import (
	"fmt"
	"strings"

	"dfs/rpc"
)

// dfsXattr is an attribute under rpc.XattrPrefix. It is not stored with the other extended
// attributes: it shows or controls something else. Only directories and regular files have one.
type dfsXattr struct {
	name string
	// since is the feature level that brings the name, or 0 if it has always existed. Every
	// new attribute needs one, even if it is read-only: SetXattr edits depend on which names exist.
	since rpc.Level
	// get returns the value, or "" if the inode has none. It is nil if the value depends on
	// where replicas are: nn/frontend/queries.go answers for those.
	get func(t *txn, n *inode) (string, *rpc.Error)
	// set checks the caller and the value, and stores the value or, with reset, the default.
	// It is nil if the attribute is read-only.
	set func(t *txn, n *inode, value string, reset bool) *rpc.Error
	// own returns what is set on a directory itself, as set takes it, or "". It is nil if set is.
	own func(dir *inode) string
}

// dfsXattrs has every such attribute.
var dfsXattrs = []dfsXattr{
	{name: rpc.ReplicationXattr, get: getReplication, set: setReplication, own: ownReplication},
	{name: rpc.BlockSizeXattr, get: getBlockSize, set: setBlockSize, own: ownBlockSize},
	{name: rpc.CodingXattr, get: getCoding, set: setCoding, own: ownCoding},
	{name: rpc.TrashXattr, get: getTrashSetting, set: setTrashSetting, own: ownTrashSetting},
	{name: rpc.OverwriteXattr, since: 2, get: getOverwrite, set: setOverwrite, own: ownOverwrite},
	{name: rpc.QuotaBytesXattr, get: ownValue(ownBytesQuota), set: setBytesQuota, own: ownBytesQuota},
	{name: rpc.QuotaFilesXattr, get: ownValue(ownFilesQuota), set: setFilesQuota, own: ownFilesQuota},
	{name: rpc.ReplicasXattr},
	{name: rpc.BlocksXattr},
	{name: rpc.ChecksumXattr, get: getChecksum},
	{name: rpc.UsageXattr, get: getUsage},
	{name: rpc.DirectoriesXattr, since: 2, get: getDirectories},
	{name: rpc.ProtectedXattr, since: 2, get: getProtectedCount},
}

// ownValue returns the get of an attribute that only directories have, and that is not inherited.
func ownValue(own func(*inode) string) func(*txn, *inode) (string, *rpc.Error) {
	return func(_ *txn, n *inode) (string, *rpc.Error) {
		if !n.isDir() {
			return "", nil
		}
		return own(n), nil
	}
}

// textIf returns a value as text if it is set, and otherwise "".
func textIf(isSet bool, value any) string {
	if !isSet {
		return ""
	}
	return fmt.Sprint(value)
}

func findDFSXattr(name string, level rpc.Level) (*dfsXattr, *rpc.Error) {
	for i := range dfsXattrs {
		if x := &dfsXattrs[i]; x.name == name && x.since <= level {
			return x, nil
		}
	}
	var known []string
	for _, x := range dfsXattrs {
		if x.since <= level {
			known = append(known, strings.TrimPrefix(x.name, rpc.XattrPrefix))
		}
	}
	return nil, rpc.Errorf(rpc.Code_INVALID, "%q is none of %s{%s}", name, rpc.XattrPrefix, strings.Join(known, ","))
}

func (t *txn) getDFSXattr(n *inode, name string) (string, *rpc.Error) {
	if !n.isDir() && !n.isRegular() {
		return "", errNoXattr(name)
	}
	x, err := findDFSXattr(name, t.level)
	if err != nil {
		return "", err
	}
	var value string
	if x.get != nil {
		value, err = x.get(t, n)
	}
	if value == "" && err == nil {
		err = errNoXattr(name)
	}
	return value, err
}

func (t *txn) setDFSXattr(n *inode, name, value string, reset bool) *rpc.Error {
	x, err := findDFSXattr(name, t.level)
	if err != nil {
		return err
	}
	if x.set == nil {
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "%s can only be read", name)
	}
	return x.set(t, n, value, reset)
}

// ownDFSXattrs returns the attributes that are set on a directory itself.
func ownDFSXattrs(dir *inode) map[string]string {
	own := map[string]string{}
	for _, x := range dfsXattrs {
		if x.own == nil {
			continue
		}
		if value := x.own(dir); value != "" {
			own[x.name] = value
		}
	}
	return own
}

func errBadValue(name, value, wanted string) *rpc.Error {
	return rpc.Errorf(rpc.Code_INVALID, "%s: %.64q is not %s", name, value, wanted)
}

func mustBeDirectoryFor(n *inode, name string) *rpc.Error {
	if n.isDir() {
		return nil
	}
	return rpc.Errorf(rpc.Code_INVALID, "%s can be set only on a directory", name)
}
