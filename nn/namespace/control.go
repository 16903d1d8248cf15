package namespace

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"dfs/internal/settings"
	"dfs/rpc"
)

func errUnknownControl(name string) *rpc.Error {
	return rpc.Errorf(rpc.Code_INVALID, "%q is none of %s{replication,block_size,ec,trash,quota.bytes,quota.files,replicas,blocks,checksum,usage}", name, rpc.XattrPrefix)
}

func errBadValue(name, value, wanted string) *rpc.Error {
	return rpc.Errorf(rpc.Code_INVALID, "%s: %.64q is not %s", name, value, wanted)
}

func (t *txn) getControl(n *inode, name string) (string, *rpc.Error) {
	if !n.isDir() && !n.isRegular() {
		return "", errNoXattr(name)
	}
	switch name {
	case rpc.ReplicationXattr:
		return fmt.Sprint(t.effectivePolicy(n).replication), nil
	case rpc.BlockSizeXattr:
		return fmt.Sprint(t.effectivePolicy(n).blockSize), nil
	case rpc.CodingXattr:
		return n.coding.export().Name(), nil
	case rpc.TrashXattr:
		if n.isDir() && n.snapshot == 0 && !t.isInTree(n) {
			return trashOff.String(), nil // what is removed from the trash is gone
		}
		return t.trashSettingOf(n).String(), nil
	case rpc.UsageXattr:
		return fmt.Sprint(n.weight().bytes, n.weight().files), t.requireUsage(n)
	case rpc.ChecksumXattr:
		if n.isRegular() {
			sum, err := t.checksumOf(n)
			return fmt.Sprintf("%08x", sum), err
		}
	case rpc.QuotaBytesXattr:
		if n.isDir() && n.quota.hasBytes {
			return fmt.Sprint(n.quota.bytes), nil
		}
	case rpc.QuotaFilesXattr:
		if n.isDir() && n.quota.hasFiles {
			return fmt.Sprint(n.quota.files), nil
		}
	case rpc.ReplicasXattr, rpc.BlocksXattr:
	default:
		return "", errUnknownControl(name)
	}
	return "", errNoXattr(name)
}

// setControl sets a control or, with reset, gives it its default.
func (t *txn) setControl(n *inode, name, value string, reset bool) *rpc.Error {
	switch name {
	case rpc.ReplicationXattr, rpc.BlockSizeXattr, rpc.CodingXattr:
		return t.setPolicyControl(n, name, value, reset)
	case rpc.TrashXattr:
		return t.setTrashControl(n, value, reset)
	case rpc.QuotaBytesXattr, rpc.QuotaFilesXattr:
		return t.setQuotaControl(n, name, value, reset)
	case rpc.ReplicasXattr, rpc.BlocksXattr, rpc.ChecksumXattr, rpc.UsageXattr:
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "%s can only be read", name)
	}
	return errUnknownControl(name)
}

func (t *txn) setPolicyControl(n *inode, name, value string, reset bool) *rpc.Error {
	if err := t.caller.requireUnlessOwner(n, mayWrite); err != nil {
		return err
	}
	var asked policy
	if !reset {
		var err *rpc.Error
		if asked, err = t.parsePolicy(name, value); err != nil {
			return err
		}
	}
	p := n.policy
	switch name {
	case rpc.ReplicationXattr:
		p.replication = asked.replication
	case rpc.CodingXattr:
		p.coding = asked.coding
	default:
		if p.blockSize = asked.blockSize; n.size > 0 && t.withDefaults(p) != n.policy {
			return rpc.Errorf(rpc.Code_INVALID, "%s can be set only on a directory or an empty file", name)
		}
	}
	t.setPolicy(n, p)
	return nil
}

// parsePolicy returns a policy in which only the named field is set.
func (t *txn) parsePolicy(name, value string) (p policy, err *rpc.Error) {
	switch name {
	case rpc.ReplicationXattr:
		count, parseErr := strconv.ParseUint(value, 10, 32)
		if parseErr != nil || count == 0 {
			return p, errBadValue(name, value, "a whole number from 1")
		}
		return policy{replication: uint32(count)}, t.checkPolicy(count, 0)
	case rpc.BlockSizeXattr:
		size, parseErr := settings.ParseSize(strings.TrimSpace(value))
		if parseErr != nil || !isBlockSize(uint64(size)) {
			return p, errBadValue(name, value, blockSizes)
		}
		return policy{blockSize: uint64(size)}, nil
	}
	p.coding, err = parseCoding(value[:min(len(value), 64)])
	return p, err
}

func mustBeDirectoryFor(n *inode, name string) *rpc.Error {
	if n.isDir() {
		return nil
	}
	return rpc.Errorf(rpc.Code_INVALID, "%s can be set only on a directory", name)
}

func (t *txn) setTrashControl(dir *inode, value string, reset bool) *rpc.Error {
	if err := mustBeDirectoryFor(dir, rpc.TrashXattr); err != nil {
		return err
	}
	// The kernel asks only for write permission, and this is about others' files too.
	if !t.caller.admin && t.caller.uid != dir.uid {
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
	t.changed(dir)
	dir.trash = setting
	return nil
}

func (t *txn) setQuotaControl(dir *inode, name, value string, reset bool) *rpc.Error {
	if !t.caller.admin {
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "only an admin may set a quota")
	}
	var limit int64
	var err *rpc.Error
	if reset = reset || value == "none"; !reset {
		limit, err = parseLimit(name, value)
	}
	if err := cmp.Or(mustBeDirectoryFor(dir, name), err); err != nil {
		return err
	}
	t.changed(dir)
	if name == rpc.QuotaBytesXattr {
		dir.quota.bytes, dir.quota.hasBytes = uint64(limit), !reset
	} else {
		dir.quota.files, dir.quota.hasFiles = uint64(limit), !reset
	}
	return nil
}

// maxLimit is below where the conversion of a float to an integer depends on the processor.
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
