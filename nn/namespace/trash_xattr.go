package namespace

import (
	"dfs/rpc"
)

func ownTrashSetting(dir *inode) string {
	return textIf(dir.trash.setting != inherited, dir.trash.setting)
}

func getTrashSetting(t *txn, n *inode) (string, *rpc.Error) {
	if n.isDir() && n.snapshot == 0 && !t.tree.isLive(n) {
		return off.String(), nil // what is removed from the trash is gone
	}
	return t.trash.settingOf(n).String(), nil
}

func setTrashSetting(t *txn, dir *inode, value string, reset bool) *rpc.Error {
	if err := mustBeDirectoryFor(dir, rpc.TrashXattr); err != nil {
		return err
	}
	return t.setToggle(dir, &dir.trash.setting, rpc.TrashXattr, value, reset)
}
