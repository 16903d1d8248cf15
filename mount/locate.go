package mount

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"
	"github.com/pkg/xattr"
	"google.golang.org/protobuf/proto"

	"dfs/fuseops"
	"dfs/rpc"
)

// maxSymlinks is the kernel's own bound on the links in one path.
const maxSymlinks = 40

// Location is what a path inside a mount means to the cluster.
type Location struct {
	// Source and Cluster are as in the mount's Config. The file that Source
	// names may be closed to this user.
	Source  string
	Cluster *rpc.ClusterInfo
	// Path starts at the cluster's root.
	Path string
}

// Locate maps a local path, which need not exist, to a cluster and a path in it.
// It reports false if the path is not inside a dfs mount.
func Locate(local string) (Location, bool, error) {
	resolved, err := resolve(local)
	if err != nil {
		return Location{}, false, err
	}
	top, err := mountOver(resolved)
	if err != nil || top.FSType != fsType {
		return Location{}, false, err
	}
	cluster, err := describe(top.Mountpoint)
	if err != nil {
		return Location{}, false, fmt.Errorf("the mount on %s does not answer (%w): mount it again", top.Mountpoint, err)
	}
	inside, err := clusterPath(top.Mountpoint, path.Join(top.Root, strings.TrimPrefix(resolved, top.Mountpoint)))
	if err != nil {
		return Location{}, false, err
	}
	return Location{Source: top.Source, Cluster: cluster, Path: inside}, true, nil
}

// describe asks a mount which cluster it serves. It does not wait for the cluster.
func describe(dir string) (*rpc.ClusterInfo, error) {
	value, err := xattr.Get(dir, fuseops.ClusterXattr)
	if err != nil {
		return nil, err
	}
	cluster := new(rpc.ClusterInfo)
	return cluster, proto.Unmarshal(value, cluster)
}

// resolve makes a path absolute and follows its symbolic links. Unlike
// filepath.EvalSymlinks, it gets past missing names and dead mounts.
func resolve(name string) (string, error) {
	rest := name
	if !filepath.IsAbs(name) {
		here, err := os.Getwd()
		if err != nil {
			return "", err
		}
		rest = here + "/" + name
	}
	resolved := "/"
	for links := 0; rest != ""; {
		var step string
		step, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(resolved, step)
		target, err := os.Readlink(next)
		if err != nil {
			resolved = next
			continue
		}
		if links++; links > maxSymlinks {
			return "", fmt.Errorf("%s has too many levels of symbolic links", name)
		}
		if filepath.IsAbs(target) {
			resolved = "/"
		}
		rest = target + "/" + rest
	}
	return resolved, nil
}

// mountOver returns the mount in which a resolved path lies.
func mountOver(resolved string) (*mountinfo.Info, error) {
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, fmt.Errorf("cannot list the mounts (%w): mount /proc", err)
	}
	top := new(mountinfo.Info)
	for _, mount := range mounts {
		holds := strings.HasPrefix(resolved+"/", strings.TrimSuffix(mount.Mountpoint, "/")+"/")
		if holds && len(mount.Mountpoint) >= len(top.Mountpoint) {
			top = mount
		}
	}
	return top, nil
}
