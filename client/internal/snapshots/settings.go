package snapshots

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"dfs/internal/printable"
	"dfs/rpc"
)

// inspect describes a directory. An older namenode lacks the request. Then the result has
// only the settings that are in effect, and takes the caller for an admin: the checker
// passes every step, and a refusal comes only when the restorer takes that step.
func (t treeReader) inspect(ctx context.Context, dir *treeEntry) (*rpc.Inspection, error) {
	inspection, err := t.calls.ForPath("inspect", dir.path).Inspect(ctx, dir.ref())
	if rpc.CodeOf(err) != rpc.Code_UNSUPPORTED {
		return inspection, err
	}
	return &rpc.Inspection{Caller: &rpc.Caller{Admin: true}, Settings: dir.storageSettings()}, nil
}

// storageSettings returns the settings that are in effect for storing a file's bytes.
func (e *treeEntry) storageSettings() map[string]string {
	return map[string]string{
		rpc.ReplicationXattr: fmt.Sprint(e.Attr.Replication),
		rpc.BlockSizeXattr:   fmt.Sprint(e.Attr.BlockSize),
		rpc.CodingXattr:      e.Attr.Coding.Name(),
	}
}

// fileSettingChanges returns the changes that bring back the settings of a file that is otherwise unchanged.
func (t treeReader) fileSettingChanges(ctx context.Context, was, is *treeEntry) ([]*rpc.SetXattr, error) {
	changes := storageChanges(was, is)
	if !is.isRegular() || was.Attr.Inode == is.Attr.Inode && was.Attr.Ctime == is.Attr.Ctime {
		return changes, nil
	}
	wanted, wantedErr := t.fileSettings(ctx, was)
	present, presentErr := t.fileSettings(ctx, is)
	return append(changes, xattrChanges(present, wanted)...), cmp.Or(wantedErr, presentErr)
}

// fileSettings returns the settings of a regular file that its Attr lacks. An older namenode has none.
func (t treeReader) fileSettings(ctx context.Context, file *treeEntry) (map[string]string, error) {
	inspection, err := t.calls.ForPath("inspect", file.path).Inspect(ctx, file.ref())
	if rpc.CodeOf(err) == rpc.Code_UNSUPPORTED {
		return nil, nil
	}
	return inspection.GetSettings(), err
}

// storageChanges returns the changes that bring back a file's storageSettings.
func storageChanges(was, is *treeEntry) []*rpc.SetXattr {
	x, y := was.Attr, is.Attr
	if x.Replication == y.Replication && x.BlockSize == y.BlockSize && proto.Equal(x.Coding, y.Coding) {
		return nil
	}
	return slices.DeleteFunc(xattrChanges(is.storageSettings(), was.storageSettings()), func(change *rpc.SetXattr) bool {
		return string(change.Name) == rpc.BlockSizeXattr && y.Size > 0 // only an empty file's block size can be set
	})
}

func errTrashOff(dir, entry *treeEntry) error {
	return rpc.Errorf(rpc.Code_INVALID, "the trash is off for %s, so %s would be lost: take another snapshot first, and use dfs snapshot restore --force",
		printable.Name(dir.path), printable.Name(entry.path))
}

// xattrChanges returns the changes that turn one set of attributes into another.
// Removals come first, to make room.
func xattrChanges(present, wanted map[string]string) (changes []*rpc.SetXattr) {
	for _, name := range slices.Sorted(maps.Keys(present)) {
		if _, keep := wanted[name]; !keep {
			changes = append(changes, &rpc.SetXattr{Name: []byte(name), Remove: true})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if old, ok := present[name]; !ok || old != wanted[name] {
			changes = append(changes, &rpc.SetXattr{Name: []byte(name), Value: []byte(wanted[name])})
		}
	}
	return changes
}

// settingChanges returns the changes that bring back either the quotas or all the other settings.
func (d *restoreDir) settingChanges(quotas bool) []*rpc.SetXattr {
	return slices.DeleteFunc(xattrChanges(d.is.Settings, d.was.Settings), func(change *rpc.SetXattr) bool {
		name := string(change.Name)
		return quotas != (name == rpc.QuotaBytesXattr || name == rpc.QuotaFilesXattr)
	})
}

// numberIn returns a setting that is a number, and whether it is set.
func numberIn(dir *rpc.Inspection, setting string) (int64, bool) {
	number, err := strconv.ParseInt(dir.Settings[setting], 10, 64)
	return number, err == nil
}

// loosens says whether the caller is an admin, and the saved quota leaves more room than the
// live one. Such a quota is restored before the directory's entries, and a tighter one after them.
func (d *restoreDir) loosens(quota string) bool {
	was, wasSet := numberIn(d.was, quota)
	is, isSet := numberIn(d.is, quota)
	return d.is.Caller.Admin && isSet && (!wasSet || was > is)
}

// limit returns a quota as it is while the directory's entries are restored.
func (d *restoreDir) limit(quota string) (int64, bool) {
	if d.loosens(quota) {
		return numberIn(d.was, quota)
	}
	return numberIn(d.is, quota)
}

// attrChange returns the change that gives a directory its saved owner and mode, or nil if it has those and its saved ACLs.
func (d *restoreDir) attrChange() *rpc.AttrChange {
	was, is := d.saved.Attr, d.live.Attr
	switch {
	case was.Uid != is.Uid || was.Gid != is.Gid:
		return &rpc.AttrChange{Uid: &was.Uid, Gid: &was.Gid, Mode: new(was.Mode & 0o7777)}
	case was.Mode != is.Mode || !d.saved.sameACLs(d.live):
		return &rpc.AttrChange{Mode: new(was.Mode & 0o7777)}
	}
	return nil
}
