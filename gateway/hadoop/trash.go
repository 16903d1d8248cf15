package hadoop

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"

	"dfs/client"
	"dfs/internal/access"
	"dfs/rpc"
)

// Every Delete goes to the cluster's trash. But a Hadoop client may run a trash of its own:
// it asks for TrashRoot, makes a directory under TrashRoot/Current, and renames the file
// into it. Mkdirs ignores that directory, and Rename deletes the file. So the file
// expires, and is restored, like any other in the cluster's trash.

// TrashRoot returns the folder in which the namenode keeps, or would keep, the user's deletions.
func (h *FileSystem) TrashRoot(ctx context.Context) (folder string, err error) {
	for name := range rpc.TrashFolderNames(h.user.Name, h.user.Uid) {
		folder = path.Join(rpc.TrashRoot, name)
		info, err := h.dfs.Lstat(ctx, folder)
		if errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err != nil || info.Attr.Uid == h.user.Uid {
			return folder, err
		}
	}
	return folder, nil
}

// TrashRoots calls add for each of the user's folders in the trash. With allUsers, an admin gets everyone's.
func (h *FileSystem) TrashRoots(ctx context.Context, allUsers bool, add func(folder string, status Status) error) error {
	user := access.User{UID: h.user.Uid, Privileged: allUsers && h.user.Role == string(rpc.RoleAdmin)}
	for info, err := range h.dfs.Entries(ctx, rpc.TrashRoot, "") {
		if err == nil && user.Owns(access.FileOf(info.Attr)) {
			err = add(path.Join(rpc.TrashRoot, info.Name()), h.Status("", info.Attr))
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// inClientTrash says whether a path is where a Hadoop client puts the files that it deletes.
func (h *FileSystem) inClientTrash(ctx context.Context, name string) bool {
	if !rpc.InTrash(name) {
		return false
	}
	folder, err := h.TrashRoot(ctx) // after an error the call goes on as an ordinary one, and the namenode refuses it
	return err == nil && strings.HasPrefix(name+"/", folder+"/Current/")
}

// moveToTrash refuses where the trash is off, because the client expects to be able to restore the file.
func (h *FileSystem) moveToTrash(ctx context.Context, name string) error {
	keeps, err := h.dfs.KeepsTrash(ctx, path.Dir(name))
	if err != nil {
		return err
	}
	if !keeps {
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "there is no trash for it: to delete it for good, use -skipTrash")
	}
	return h.dfs.RemoveWith(ctx, name, client.RemoveOptions{Tree: true})
}
