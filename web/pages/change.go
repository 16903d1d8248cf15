package pages

import (
	"path"
	"strings"

	"dfs/client"
	"dfs/rpc"
)

// child returns the path of the entry that a form names, in the URL's directory.
func (r *request) child() (string, error) {
	return below(r.path, r.http.PostFormValue("name"))
}

// below joins a directory and names that a user has given, each inside the one before.
func below(dir string, names ...string) (string, error) {
	for _, name := range names {
		if name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
			return "", rpc.Errorf(rpc.Code_INVALID, "%q cannot be a name: choose one without a slash", name)
		}
		dir = path.Join(dir, name)
	}
	return dir, nil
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
