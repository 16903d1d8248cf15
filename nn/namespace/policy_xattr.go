package namespace

import (
	"fmt"
	"strconv"

	"dfs/internal/access"
	"dfs/internal/settings"
	"dfs/rpc"
)

func ownReplication(dir *inode) string { return textIf(dir.replication != 0, dir.replication) }
func ownBlockSize(dir *inode) string   { return textIf(dir.blockSize != 0, dir.blockSize) }
func ownCoding(dir *inode) string      { return textIf(dir.coding != coding{}, dir.coding.export().Name()) }

func getReplication(t *txn, n *inode) (string, *rpc.Error) {
	return fmt.Sprint(t.effectivePolicy(n).replication), nil
}

func getBlockSize(t *txn, n *inode) (string, *rpc.Error) {
	return fmt.Sprint(t.effectivePolicy(n).blockSize), nil
}

func getCoding(_ *txn, n *inode) (string, *rpc.Error) { return n.coding.export().Name(), nil }

func setReplication(t *txn, n *inode, value string, reset bool) *rpc.Error {
	return t.changePolicy(n, func(p *policy) *rpc.Error {
		if reset {
			p.replication = 0
			return nil
		}
		count, err := strconv.ParseUint(value, 10, 32)
		if err != nil || count == 0 {
			return errBadValue(rpc.ReplicationXattr, value, "a whole number from 1")
		}
		p.replication = uint32(count)
		return t.checkPolicy(count, 0)
	})
}

func setBlockSize(t *txn, n *inode, value string, reset bool) *rpc.Error {
	return t.changePolicy(n, func(p *policy) *rpc.Error {
		p.blockSize = 0
		if !reset {
			size, err := settings.ParseSize(value)
			if err != nil || !isBlockSize(uint64(size)) {
				return errBadValue(rpc.BlockSizeXattr, value, blockSizes)
			}
			p.blockSize = uint64(size)
		}
		if n.size > 0 && t.withDefaults(*p) != n.policy {
			return rpc.Errorf(rpc.Code_INVALID, "%s can be set only on a directory or an empty file", rpc.BlockSizeXattr)
		}
		return nil
	})
}

func setCoding(t *txn, n *inode, value string, reset bool) *rpc.Error {
	return t.changePolicy(n, func(p *policy) (err *rpc.Error) {
		p.coding = coding{}
		if !reset {
			p.coding, err = parseCoding(value[:min(len(value), 64)])
		}
		return err
	})
}

// changePolicy checks the caller, has change work on a copy of an inode's policy, and stores the copy.
func (t *txn) changePolicy(n *inode, change func(*policy) *rpc.Error) *rpc.Error {
	if err := t.caller.requireUnlessOwner(n, access.Write); err != nil {
		return err
	}
	p := n.policy
	if err := change(&p); err != nil {
		return err
	}
	if err := t.quotas.checkPolicyChange(n, t.withDefaults(p)); err != nil {
		return err
	}
	t.setPolicy(n, p)
	return nil
}
