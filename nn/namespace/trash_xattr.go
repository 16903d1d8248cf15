package namespace

import (
	"dfs/rpc"
)

func ownTrashSetting(dir *inode) string {
	return textIf(dir.trash.setting != trashInherited, dir.trash.setting)
}

func getTrashSetting(t *txn, n *inode) (string, *rpc.Error) {
	if n.isDir() && n.snapshot == 0 && !t.tree.isLive(n) {
		return trashOff.String(), nil // what is removed from the trash is gone
	}
	return t.trash.settingOf(n).String(), nil
}

func setTrashSetting(t *txn, dir *inode, value string, reset bool) *rpc.Error {
	if err := mustBeDirectoryFor(dir, rpc.TrashXattr); err != nil {
		return err
	}
	// A mount's kernel checks only the right to write. That is too little: the setting covers the files of others.
	if !t.caller.admin && t.caller.UID != dir.UID {
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "only the owner of %q may set %s", dir.name, rpc.TrashXattr)
	}
	setting := trashInherited
	switch {
	case reset:
	case value == trashOn.String():
		setting = trashOn
	case value == trashOff.String():
		setting = trashOff
	default:
		return errBadValue(rpc.TrashXattr, value, "on or off")
	}
	t.inodes.touchCtime(dir)
	dir.trash.setting = setting
	return nil
}
