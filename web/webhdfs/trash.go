package webhdfs

import "dfs/gateway/hadoop"

func (r *request) trashRoot() error {
	folder, err := r.fs.TrashRoot(r.ctx)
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
		return r.fs.TrashRoots(r.ctx, r.allUsers, func(folder string, status hadoop.Status) error {
			s := statusJSON(status)
			return add(trashStatus{folder, true, s.Modified, s.Accessed, s.Permission, s.Owner, s.Group})
		})
	})
}
