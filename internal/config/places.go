package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"dfs/rpc"
)

const (
	// machineNodes holds a folder for each role of node that root sets up.
	machineNodes = "/var/lib/dfs"
	// adminFolder lies beside a client file, so that one machine can be both a
	// mount and an admin's without the mount getting the admin's powers.
	adminFolder = "admin"
	// serviceUser runs the nodes, on machines that have such a user.
	serviceUser = "dfs"
)

// DefaultFolder returns where this user's node or client of a role is set up.
func DefaultFolder(role rpc.Role) (string, error) {
	root := os.Geteuid() == 0
	if role == rpc.RoleNamenode || role == rpc.RoleDatanode {
		if root {
			return filepath.Join(machineNodes, string(role)), nil
		}
		home, err := os.UserHomeDir()
		return filepath.Join(home, ".local", "state", "dfs", string(role)), adviseDir(err)
	}
	dir := filepath.Dir(MachineCluster)
	if !root || role == rpc.RoleUser {
		own, err := os.UserConfigDir()
		if err != nil {
			return "", adviseDir(err)
		}
		dir = filepath.Join(own, "dfs")
	}
	if role == rpc.RoleAdmin {
		dir = filepath.Join(dir, adminFolder)
	}
	return dir, nil
}

func adviseDir(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: name a folder with --dir", err)
}

// Owner is the user who runs a node.
type Owner struct{ UID, GID int }

// OwnerFor returns who should run the node in a folder. That is the folder's owner, unless it
// is root or there is no folder. Then it is the user "dfs" for a service, or else the caller.
func OwnerFor(dir string, service bool) (Owner, error) {
	owner := Owner{os.Geteuid(), os.Getegid()}
	if owner.UID != 0 {
		return owner, nil
	}
	info, err := os.Stat(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return owner, err
	}
	if err == nil {
		if stat := info.Sys().(*syscall.Stat_t); stat.Uid != 0 {
			return Owner{int(stat.Uid), int(stat.Gid)}, nil
		}
	}
	if account, err := user.Lookup(serviceUser); service && err == nil {
		owner.UID, _ = strconv.Atoi(account.Uid)
		owner.GID, _ = strconv.Atoi(account.Gid)
	}
	return owner, nil
}

// Give makes a file the owner's, if the caller is root.
func (o Owner) Give(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Lchown(path, o.UID, o.GID)
}

// BecomeOwner changes a process of root to the user who owns a node's folder. If root
// made files there, the node could not start as a service again.
func BecomeOwner(dir string) error {
	owner, err := OwnerFor(dir, false)
	if err != nil || owner.UID == os.Geteuid() {
		return err
	}
	if err := errors.Join(syscall.Setgroups(nil), syscall.Setgid(owner.GID)); err != nil {
		return err
	}
	return syscall.Setuid(owner.UID)
}
