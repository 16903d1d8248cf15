// Package trash lists what is in the trash, and restores it.
//
// The namenode keeps a deleted name at rpc.TrashRoot/USER/DELETION/ORIGINAL-PATH. It lists
// what the caller may see, and moves one path of one deletion back at a time. This package chooses
// those paths (select.go). A restore never overwrites anything.
package trash

import (
	"context"
	"path"
	"strings"

	"dfs/client/internal/byref"
	"dfs/internal/settings"
	"dfs/rpc"
)

// IsOn says whether both a directory's trash setting and the cluster's settings keep
// what is removed. It reads the latter after the call, as only then are they surely known.
func IsOn(ctx context.Context, calls byref.Calls, dir *rpc.Ref, cluster func() settings.Values) (bool, error) {
	setting, err := calls.GetXattr(ctx, dir, rpc.TrashXattr)
	return string(setting) == "on" && settings.TrashRetention.Get(cluster()) > 0, err
}

// SplitPath returns the deletion that a path lies in, and where that file was.
func SplitPath(name string) (deletion, original string, ok bool) {
	rest, ok := strings.CutPrefix(path.Clean("/"+name), rpc.TrashRoot+"/")
	parts := strings.SplitN(rest, "/", 3)
	if !ok || len(parts) < 2 {
		return "", "", false
	}
	return path.Join(rpc.TrashRoot, parts[0], parts[1]), "/" + path.Join(parts[2:]...), true
}
