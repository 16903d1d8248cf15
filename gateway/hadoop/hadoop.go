// Package hadoop shows the cluster as Hadoop's clients expect to see HDFS: a file's status,
// blocks and checksums, the content summary, and what mkdirs, rename and delete answer.
// It knows no protocol. docs/webhdfs.md lists where dfs differs from HDFS.
//
// Invariants:
//
//   - The blocks of a file cover it without a gap.
//   - Times are in milliseconds, and modes have no setuid or setgid bit.
//   - Listings go to a callback an item at a time, so their length is not limited by memory.
package hadoop

import (
	"time"

	"dfs/client"
	"dfs/internal/owners"
	"dfs/rpc"
)

// FileSystem is the cluster as one user sees it. It is for one goroutine, and for a
// short time, as it caches the names of owners. Its methods take absolute, clean paths,
// and a context in which the client acts as that user: see gateway.Authenticate.
type FileSystem struct {
	dfs   *client.Client
	user  *rpc.Credential
	names owners.Names
}

// New returns a user's view of the cluster.
func New(dfs *client.Client, user *rpc.Credential) *FileSystem {
	return &FileSystem{dfs: dfs, user: user}
}

// CheckProxyUser refuses Hadoop's request to act as another user: a token stands for one user only.
// An empty name means that there is no such request.
func (h *FileSystem) CheckProxyUser(name string) error {
	if name != "" && name != h.user.Name {
		return rpc.Errorf(rpc.Code_ACCESS_DENIED, "%s cannot act as %.64q: use a token of that user, from dfs token --user", h.user.Name, name)
	}
	return nil
}

// Home returns the user's home directory, which need not exist.
func (h *FileSystem) Home() string { return "/user/" + h.user.Name }

// Milliseconds converts one of the cluster's times, in nanoseconds, to Hadoop's.
func Milliseconds(nanoseconds int64) int64 { return time.Unix(0, nanoseconds).UnixMilli() }
