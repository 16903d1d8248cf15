package pages

import (
	"cmp"
	"fmt"
	"strconv"

	"dfs/rpc"
)

// setRedundancy sets replication and coding. It sets only what the user changed in the form. So a
// directory still inherits the other, and a form that was opened earlier undoes nobody's change.
func (r *request) setRedundancy() error {
	before, err := r.dfs.Stat(r.ctx, r.path)
	if err != nil {
		return err
	}
	changed := false
	for _, setting := range []struct{ field, current string }{
		{"ec", before.Attr.Coding.Name()}, // first, as it is the likelier to be refused
		{"replication", strconv.Itoa(int(before.Attr.Replication))},
	} {
		value, shown := r.http.PostFormValue(setting.field), cmp.Or(r.http.PostFormValue("shown-"+setting.field), setting.current)
		if value == shown || value == setting.current {
			continue
		}
		if err := r.dfs.SetXattr(r.ctx, r.path, rpc.XattrPrefix+setting.field, []byte(value)); err != nil {
			return err
		}
		changed = true
	}
	page := routeURL("files", r.path)
	if !changed {
		return r.done(page, "Nothing was changed.")
	}
	after, err := r.dfs.Stat(r.ctx, r.path)
	if err != nil {
		return err
	}
	effect := describeEffect(before.Attr, after.Attr, after.IsDir())
	if live, ok := r.liveDatanodes(); ok && after.Attr.Replication > live {
		return r.warn(page, "%s The cluster has only %s, and each holds one replica of a block. So blocks will be short of the %d that you ask for.",
			effect, count(uint64(live), "live datanode"), after.Attr.Replication)
	}
	return r.done(page, "%s", effect)
}

// describeEffect says what a new replication or coding does to the data that exists.
func describeEffect(before, after *rpc.Attr, isDir bool) string {
	coded := after.Coding.GetData() > 0
	tooSmall := coded && !after.Coding.IsWorthIt(min(after.Stored, after.BlockSize))
	switch {
	case isDir:
		return "Saved for new entries. Those that are here stay as they are."
	case after.Stored == 0:
		return "The file holds no data, so this applies only to what is written later."
	case tooSmall:
		return fmt.Sprintf("The file is too small for %s, so it is kept as %s until it grows.", after.Coding.Name(), count(uint64(after.Replication), "replica"))
	case coded && before.Coding.Name() == after.Coding.Name():
		return "The file is erasure coded, so the number of replicas applies only to blocks that are new, or too small to be coded."
	}
	return "Saved. The blocks follow in the background."
}

// liveDatanodes counts them, if the user may see the cluster's status.
func (r *request) liveDatanodes() (live uint32, ok bool) {
	status, err := r.status()
	for _, node := range status.GetDatanodes() {
		if node.State == "live" {
			live++
		}
	}
	return live, err == nil
}
