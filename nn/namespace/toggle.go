package namespace

import (
	"dfs/rpc"
)

// toggle is the value of an attribute that is on or off for a whole tree.
type toggle uint8

const (
	inherited toggle = iota
	on
	off
)

func (s toggle) String() string {
	if s == off {
		return "off"
	}
	return "on"
}

// setToggle checks the caller and the value of an attribute, and stores it in a field of the inode.
func (t *txn) setToggle(n *inode, field *toggle, name, value string, reset bool) *rpc.Error {
	// A mount's kernel checks only the right to write. That is too little: the setting covers the data of others.
	if !t.caller.isOwnerOrAdmin(n) {
		return rpc.Errorf(rpc.Code_NOT_PERMITTED, "only the owner of %s may set %s", n.label(), name)
	}
	setting := inherited
	switch {
	case reset:
	case value == on.String():
		setting = on
	case value == off.String():
		setting = off
	default:
		return errBadValue(name, value, "on or off")
	}
	t.inodes.touchCtime(n)
	*field = setting
	return nil
}
