package mount

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/pkg/xattr"
	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/fuseops"
	"dfs/rpc"
)

const subdirOption = "subdir"

// subdirTimeout is how long a mount with Config.Wait tries to check its subdirectory.
const subdirTimeout = 2 * time.Second

// ParseSubdir returns Options.Subdir. As in other commands, a path with no leading slash starts at the cluster's root.
func ParseSubdir(value string) (string, error) {
	value = strings.ReplaceAll(value, `"`, "")
	names := strings.Split(value, "/")
	switch {
	case value == "": // as from a variable that is not set, which must not expose the whole cluster
		return "", fmt.Errorf("%s needs a directory of the cluster, as in %[1]s=/projects", subdirOption)
	case names[0] == "." || names[0] == "~" || slices.Contains(names, ".."):
		return "", fmt.Errorf("%s=%s is relative: give the path from the cluster's root, as in %[1]s=/projects", subdirOption, value)
	}
	return strings.TrimSuffix(path.Join("/", value), "/"), nil
}

func setSubdir(ctx context.Context, files *fuseops.FS, config Config) error {
	if config.Options.Subdir == "" {
		return nil
	}
	if config.Wait {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, subdirTimeout)
		defer cancel()
	}
	err := files.SetRoot(ctx, config.Options.Subdir)
	if err == nil || config.Wait && ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("cannot mount %s=%s: %w", subdirOption, config.Options.Subdir, err)
}

// clusterPath returns what a path from a mount's root means in the cluster.
func clusterPath(mountPoint, inside string) (string, error) {
	root, err := xattr.Get(mountPoint, fuseops.SubdirXattr)
	if errors.Is(err, unix.ENOTSUP) {
		return inside, nil
	}
	if err == nil && rpc.InTrash(inside) {
		if _, err = xattr.Get(mountPoint, fuseops.TrashViewXattr); err == nil {
			return trashPath(string(root), inside)
		}
	}
	if err != nil && !errors.Is(err, unix.ENODATA) {
		return "", fmt.Errorf("the mount on %s cannot say where %s is in the cluster: %w", mountPoint, inside, err)
	}
	return path.Join(string(root), inside), nil
}

// trashPath is clusterPath for the trash, where the subdirectory's path follows the deletion's.
func trashPath(root, inside string) (string, error) {
	deletion, original, ok := client.SplitTrashPath(inside)
	if !ok {
		return "", fmt.Errorf("this mount's %s shows only a part of the cluster's: name a deletion in it, or the path that was deleted", inside)
	}
	return path.Join(deletion, root, original), nil
}
