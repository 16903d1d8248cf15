package hadoop

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/client"
	"dfs/rpc"
)

// CreateSnapshot returns the path of a new snapshot. Without a name, it gets the one that HDFS would give it.
func (h *FileSystem) CreateSnapshot(ctx context.Context, dir, name string) (string, error) {
	if name == "" {
		name = time.Now().UTC().Format("s20060102-150405.000")
	}
	return client.SnapshotPath(dir, name), h.dfs.CreateSnapshot(ctx, dir, name)
}

// Snapshot is Hadoop's SnapshotStatus.
type Snapshot struct {
	ID         uint32
	Name, Path string
	Top        *rpc.Attr // its mtime is when the snapshot was made
}

// Snapshots calls add for each snapshot of a directory, oldest first.
func (h *FileSystem) Snapshots(ctx context.Context, dir string, add func(Snapshot) error) error {
	snapshots, err := h.dfs.Snapshots(ctx, dir)
	for i := 0; err == nil && i < len(snapshots); i++ {
		s := snapshots[i]
		name := client.SnapshotPath(dir, string(s.Name))
		err = h.withAttr(ctx, name, func(top *rpc.Attr) error {
			top.Mtime = s.Time
			return add(Snapshot{s.Id, string(s.Name), name, top})
		})
	}
	return err
}

// Snapshotted is Hadoop's SnapshottableDirectoryStatus.
type Snapshotted struct {
	Parent, Name string // both are empty for the root
	Attr         *rpc.Attr
	Snapshots    int
}

// Snapshotted calls add for each directory that has snapshots.
func (h *FileSystem) Snapshotted(ctx context.Context, add func(Snapshotted) error) error {
	snapshots, err := h.dfs.Snapshots(ctx, "")
	if err != nil {
		return err
	}
	counts := map[string]int{}
	for _, snapshot := range snapshots {
		counts[string(snapshot.Path)]++
	}
	for _, dir := range slices.Sorted(maps.Keys(counts)) {
		parent := path.Dir(dir)
		if dir == "/" {
			parent = ""
		}
		err := h.withAttr(ctx, dir, func(attr *rpc.Attr) error {
			return add(Snapshotted{parent, strings.TrimPrefix(path.Base(dir), "/"), attr, counts[dir]})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// withAttr calls use with a copy of a directory's attributes. It skips a directory that has been deleted meanwhile.
func (h *FileSystem) withAttr(ctx context.Context, dir string, use func(*rpc.Attr) error) error {
	info, err := h.dfs.Stat(ctx, dir)
	if rpc.CodeOf(err) == rpc.Code_NOT_FOUND {
		return nil
	}
	if err != nil {
		return err
	}
	return use(proto.CloneOf(info.Attr))
}

// DotToEmpty returns "" for ".". As a path in a diff that means the top of the tree, and as a snapshot the current state.
func DotToEmpty(name string) string {
	if name == "." {
		return ""
	}
	return name
}
