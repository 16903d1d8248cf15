package setup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"

	"dfs/dn"
	"dfs/dn/store"
	"dfs/internal/config"
	"dfs/rpc"
)

func (f *folder) prepareNode(options Options, namenodes []string) error {
	node, err := config.LoadNode(f.dir, f.role)
	fresh := errors.Is(err, fs.ErrNotExist)
	if fresh {
		node = &config.Node{Role: f.role, Name: f.name, Dir: f.dir, ClusterFile: config.ClusterName, Keys: keysFolder}
		err = requireEmpty(f.dir)
	}
	if err != nil {
		return err
	}
	if node.Keys == "" {
		return f.errOtherCluster()
	}
	if options.Name != "" && options.Name != node.Name {
		return fmt.Errorf("%s is the folder of %s %s, which cannot be renamed: name another with --dir", f.dir, f.role, node.Name)
	}
	known := node.DiskFolders()
	if err := configure(node, options, namenodes); err != nil {
		return err
	}
	f.node, f.name = node, node.Name
	if f.owner, err = config.OwnerFor(f.dir, options.Dir == ""); err != nil {
		return err
	}
	if err := f.mkdir(f.dir, 0o700); err != nil {
		return err
	}
	if f.lock, err = config.LockFolder(f.dir); err != nil {
		return err
	}
	f.fresh = fresh
	for _, disk := range node.DiskFolders() {
		if !slices.Contains(known, disk) {
			if err := f.prepareDisk(disk); err != nil {
				return err
			}
		}
	}
	return checkListen(node.Listen)
}

// configure changes a node's settings to the options, and fills in the rest.
func configure(node *config.Node, options Options, namenodes []string) (err error) {
	if options.Address != "" {
		node.Advertise, node.Listen = withPort(options.Address, node.Role), ""
	} else if node.Advertise == "" {
		host, err := ownAddress(namenodes)
		if err != nil {
			return err
		}
		node.Advertise = withPort(host, node.Role)
	}
	host, port, _ := net.SplitHostPort(node.Advertise)
	if ip := net.ParseIP(host); host == "" || port == "0" || ip != nil && ip.IsUnspecified() {
		return fmt.Errorf("%q is not an address at which others can reach this machine, such as host1 or 10.0.0.1:%s", options.Address, ports[node.Role])
	}
	node.Listen = cmp.Or(options.Listen, node.Listen, ":"+port)
	node.Rack, node.Reserve = cmp.Or(options.Rack, node.Rack), cmp.Or(options.Reserve, node.Reserve)
	for _, disk := range options.Disks {
		if disk != "" {
			if disk, err = filepath.Abs(disk); err != nil {
				return err
			}
		}
		if !slices.Contains(node.DiskFolders(), disk) {
			node.Disks = append(node.Disks, disk)
		}
	}
	if node.Role == rpc.RoleDatanode && len(node.Disks) == 0 {
		node.Disks = []string{"data"}
	}
	return node.Check()
}

func (f *folder) prepareDisk(disk string) error {
	if err := f.checkDiskContents(disk); err != nil {
		return err
	}
	if err := f.mkdir(disk, 0o700); err != nil {
		return err
	}
	f.added = append(f.added, disk)
	return checkWritable(disk)
}

// checkDiskContents takes an empty folder or, for a fresh node, the disk of a datanode that has lost its
// folder. The node then becomes that datanode. The leader checks that the invitation is for that one.
func (f *folder) checkDiskContents(disk string) error {
	identity, err := store.OwnerOf(disk)
	switch {
	case err != nil:
		return err
	case identity == 0:
		return requireEmpty(disk)
	case !f.fresh || f.identity != 0 && f.identity != identity:
		return fmt.Errorf("%s holds the replicas of another datanode: leave it out and, if that one is gone, add it to the disks in %s afterwards", disk, config.NodeName)
	}
	f.identity = identity
	return dn.RestoreIdentity(f.dir, identity)
}

// contents returns the names in a folder, without lost+found and the pid file.
func contents(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); name != "lost+found" && name != config.PidName {
			names = append(names, name)
		}
	}
	return names, err
}

func requireEmpty(dir string) error {
	names, err := contents(dir)
	if len(names) > 0 {
		return fmt.Errorf("%s holds other files, such as %s: name a folder of its own, such as %s", dir, names[0], filepath.Join(dir, "dfs"))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func checkListen(address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("%w: choose another port with --address HOST:PORT, or set --listen", err)
	}
	return listener.Close()
}

// giveToOwner makes a node's folder and new disks private to the user who will run it.
// It skips older disks. They are that user's already, and their paths come from a file
// that the user can edit, so root must not trust them.
func (f *folder) giveToOwner() error {
	for _, dir := range append(f.added, f.dir) {
		if err := errors.Join(f.owner.Give(dir), os.Chmod(dir, 0o700), f.giveContents(dir)); err != nil {
			return err
		}
	}
	return nil
}

// giveContents gives the owner all that is in a folder, apart from other disks. On a reinstalled
// machine, the replicas may belong to a user id that is no longer the node's.
func (f *folder) giveContents(dir string) error {
	disks := f.node.DiskFolders()
	// The node's user can change the folder meanwhile, so symbolic links must not be followed out of it.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return fs.WalkDir(root.FS(), ".", func(path string, _ fs.DirEntry, err error) error {
		switch {
		case path == "lost+found" || path != "." && slices.Contains(disks, filepath.Join(dir, path)):
			return fs.SkipDir
		case err != nil || os.Geteuid() != 0:
			return err
		}
		return root.Lchown(path, f.owner.UID, f.owner.GID)
	})
}
