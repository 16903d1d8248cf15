package pages

import (
	"path"
	"strconv"
	"strings"

	"dfs/client"
	"dfs/rpc"
)

// child returns the path of the entry that a form names, in the URL's directory.
func (r *request) child() (string, error) {
	name := r.http.PostFormValue("name")
	if name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
		return "", rpc.Errorf(rpc.Code_INVALID, "%q cannot be a name: choose one without a slash", name)
	}
	return path.Join(r.path, name), nil
}

func (r *request) mkdir() error {
	name, err := r.child()
	if err != nil {
		return err
	}
	if err := r.dfs.MkdirWith(r.ctx, name, client.MkdirOptions{Mode: 0o777, Umask: 0o022}); err != nil {
		return err
	}
	return r.redirect(routeURL("files", name))
}

func (r *request) remove() error {
	if err := r.dfs.RemoveWith(r.ctx, r.path, client.RemoveOptions{Tree: true}); err != nil {
		return err
	}
	return r.done(routeURL("files", path.Dir(r.path)), "Deleted %s.", r.path)
}

// setRedundancy sets replication and coding. It sets only what the form changed,
// so that a directory still inherits the other.
func (r *request) setRedundancy() error {
	info, err := r.dfs.Stat(r.ctx, r.path)
	if err != nil {
		return err
	}
	for _, setting := range []struct{ field, current string }{
		{"ec", info.Attr.Coding.Name()}, // first, as it is the likelier to be refused
		{"replication", strconv.Itoa(int(info.Attr.Replication))},
	} {
		if value := r.http.PostFormValue(setting.field); value != setting.current {
			if err := r.dfs.SetXattr(r.ctx, r.path, rpc.XattrPrefix+setting.field, []byte(value)); err != nil {
				return err
			}
		}
	}
	if info.IsDir() {
		return r.done(routeURL("files", r.path), "Saved. New entries inherit it, and those that are here stay as they are.")
	}
	return r.done(routeURL("files", r.path), "Saved. The blocks follow in the background.")
}
