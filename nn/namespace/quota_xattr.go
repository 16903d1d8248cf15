package namespace

import (
	"strconv"

	"dfs/internal/settings"
	"dfs/rpc"
)

func ownBytesQuota(dir *inode) string { return textIf(dir.quota.hasBytes, dir.quota.bytes) }
func ownFilesQuota(dir *inode) string { return textIf(dir.quota.hasFiles, dir.quota.files) }

func setBytesQuota(t *txn, dir *inode, value string, reset bool) *rpc.Error {
	limit, has, err := t.caller.checkQuotaChange(dir, rpc.QuotaBytesXattr, value, reset)
	if err == nil {
		t.inodes.touchCtime(dir)
		dir.quota.bytes, dir.quota.hasBytes = limit, has
		t.indexQuota(dir)
	}
	return err
}

func setFilesQuota(t *txn, dir *inode, value string, reset bool) *rpc.Error {
	limit, has, err := t.caller.checkQuotaChange(dir, rpc.QuotaFilesXattr, value, reset)
	if err == nil {
		t.inodes.touchCtime(dir)
		dir.quota.files, dir.quota.hasFiles = limit, has
		t.indexQuota(dir)
	}
	return err
}

// checkQuotaChange returns the limit that the caller asks for, and whether there is to be one.
func (c *caller) checkQuotaChange(dir *inode, name, value string, reset bool) (limit uint64, has bool, err *rpc.Error) {
	if !c.admin {
		return 0, false, rpc.Errorf(rpc.Code_NOT_PERMITTED, "only an admin may set a quota")
	}
	if err := mustBeDirectoryFor(dir, name); err != nil || reset || value == "none" {
		return 0, false, err
	}
	parsed, err := parseLimit(name, value)
	return uint64(parsed), true, err
}

// maxLimit keeps limits in the range where every processor converts a float to the same integer.
const maxLimit = 1 << 62

func parseLimit(name, value string) (int64, *rpc.Error) {
	limit, err := strconv.ParseInt(value, 10, 64)
	if err != nil && name == rpc.QuotaBytesXattr && value != "" && value[0] >= '0' && value[0] <= '9' {
		limit, err = settings.ParseSize(value)
	}
	if err != nil || limit < 0 || limit > maxLimit {
		return 0, errBadValue(name, value, "a limit such as 1000000, or 10GiB for bytes")
	}
	return limit, nil
}
