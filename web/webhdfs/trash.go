package webhdfs

import (
	"errors"
	"io/fs"
	"path"
	"strings"

	"dfs/client"
	"dfs/rpc"
)

// Every DELETE goes to the cluster's trash. A client that runs a trash of its own
// asks for its root, makes a directory under ROOT/Current, and renames the file
// into it. That rename is served as a deletion, so that the file expires and is
// restored like any other.

// ownTrash returns the folder in which the namenode keeps, or would keep, the user's deletions.
func (r *request) ownTrash() (folder string, err error) {
	for name := range rpc.TrashFolderNames(r.bearer.Name, r.bearer.Uid) {
		folder = path.Join(rpc.TrashRoot, name)
		info, err := r.dfs.Lstat(r.ctx, folder)
		if errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err != nil || info.Attr.Uid == r.bearer.Uid {
			return folder, err
		}
	}
	return folder, nil
}

func (r *request) isTrashTarget(name string) bool {
	if !rpc.InTrash(name) {
		return false
	}
	folder, err := r.ownTrash() // after an error the request is served plainly, and the trash refuses it
	return err == nil && strings.HasPrefix(name+"/", folder+"/Current/")
}

// moveToTrash refuses where a deletion would be final, as the client means to keep the file.
func (r *request) moveToTrash() error {
	keeps, err := r.dfs.KeepsTrash(r.ctx, path.Dir(r.path))
	if err != nil {
		return err
	}
	if !keeps {
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "there is no trash for it: to delete it for good, use -skipTrash")
	}
	return r.dfs.RemoveWith(r.ctx, r.path, client.RemoveOptions{Tree: true})
}

func (r *request) trashRoot() error {
	folder, err := r.ownTrash()
	if err != nil {
		return err
	}
	return reply(r, "Path", folder)
}

type trashStatus struct {
	Path       string `json:"path"`
	IsDir      bool   `json:"isdir"`
	Modified   int64  `json:"modification_time"`
	Accessed   int64  `json:"access_time"`
	Permission string `json:"permission"`
	Owner      string `json:"owner"`
	Group      string `json:"group"`
}

func (r *request) trashRoots() error {
	return replyList(r, `{"Paths":`, "}", func(add func(trashStatus) error) error {
		for info, err := range r.dfs.Entries(r.ctx, client.TrashRoot, "") {
			if err == nil && (info.Attr.Uid == r.bearer.Uid || r.allUsers && r.bearer.Role == string(rpc.RoleAdmin)) {
				s := r.status("", info.Attr)
				err = add(trashStatus{path.Join(client.TrashRoot, info.Name()), true, s.Modified, s.Accessed, s.Permission, s.Owner, s.Group})
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		return nil
	})
}
