package rpc

import "strings"

// XattrPrefix starts the name of each extended attribute that controls or describes a
// file. These are not stored as attributes, and are not listed. nn/namespace/xattr_dfs.go
// has an entry for each.
const XattrPrefix = "user.dfs."

// The attributes that can be set.
const (
	ReplicationXattr = XattrPrefix + "replication"
	BlockSizeXattr   = XattrPrefix + "block_size"
	CodingXattr      = XattrPrefix + "ec"
	TrashXattr       = XattrPrefix + "trash"
	OverwriteXattr   = XattrPrefix + "overwrite"
	QuotaBytesXattr  = XattrPrefix + "quota.bytes"
	QuotaFilesXattr  = XattrPrefix + "quota.files"
)

// The attributes that can only be read.
const (
	ReplicasXattr  = XattrPrefix + "replicas"
	BlocksXattr    = XattrPrefix + "blocks"
	ChecksumXattr  = XattrPrefix + "checksum"
	ProtectedXattr = XattrPrefix + "protected"
	// DirectoriesXattr has paths from the cluster's root, each followed by a NUL: a
	// directory's own, or those of the directories that name a regular file.
	DirectoriesXattr = XattrPrefix + "directories"
	UsageXattr       = XattrPrefix + "usage"
)

// IsControlXattr says whether a name is under XattrPrefix.
func IsControlXattr[Name string | []byte](name Name) bool {
	return strings.HasPrefix(string(name), XattrPrefix)
}
