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

func (r *request) ownTrash() string { return path.Join(client.TrashRoot, r.bearer.Name) }

func (r *request) isTrashTarget(name string) bool {
	return strings.HasPrefix(name+"/", r.ownTrash()+"/Current/")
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

func (r *request) trashRoot() error { return reply(r, "Path", r.ownTrash()) }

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
