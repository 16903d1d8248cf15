package pages

import (
	"path"
	"strconv"
	"strings"

	"dfs/client"
	"dfs/rpc"
)

// child returns the path of the entry that a form names, in the URL's directory.
func (v *visit) child() (string, error) {
	name := v.r.PostFormValue("name")
	if name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
		return "", rpc.Errorf(rpc.Code_INVALID, "%q cannot be a name: choose one without a slash", name)
	}
	return path.Join(v.path, name), nil
}

func (v *visit) mkdir() error {
	name, err := v.child()
	if err != nil {
		return err
	}
	if err := v.dfs.Mkdir(v.ctx, name, 0o755); err != nil {
		return err
	}
	return v.redirect(link("files", name))
}

func (v *visit) remove() error {
	if err := v.dfs.RemoveWith(v.ctx, v.path, client.RemoveOptions{Tree: true}); err != nil {
		return err
	}
	return v.done(link("files", path.Dir(v.path)), "Deleted %s.", v.path)
}

// protect sets replication and coding. It leaves alone what the form did not
// change, so that a directory goes on inheriting it.
func (v *visit) protect() error {
	info, err := v.dfs.Stat(v.ctx, v.path)
	if err != nil {
		return err
	}
	for _, setting := range []struct{ field, current string }{
		{"ec", info.Attr.Coding.Name()}, // first, as it is the likelier to be refused
		{"replication", strconv.Itoa(int(info.Attr.Replication))},
	} {
		if value := v.r.PostFormValue(setting.field); value != setting.current {
			if err := v.dfs.SetXattr(v.ctx, v.path, rpc.XattrPrefix+setting.field, []byte(value)); err != nil {
				return err
			}
		}
	}
	if info.IsDir() {
		return v.done(link("files", v.path), "Saved. New entries inherit it, and those that are here stay as they are.")
	}
	return v.done(link("files", v.path), "Saved. The blocks follow in the background.")
}
