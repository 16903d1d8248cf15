package fuseops

import (
	"slices"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// unmounters call stat and statfs on the mount point before they unmount it, and go on if those fail.
var unmounters = []string{"umount", "fusermount", "fusermount3"}

// isFromUnmounter says that a request about the root comes from a program that is unmounting it, while
// there is no leader. Such a request must fail at once, or the mount could not be removed until the cluster is back.
func (fs *FS) isFromUnmounter(in *fuse.InHeader) bool {
	if in.NodeId != fuse.FUSE_ROOT_ID || fs.client.Connected() == nil {
		return false
	}
	status, _ := readThreadStatus(in.Pid)
	return slices.Contains(unmounters, status.program)
}
