package setup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"dfs/internal/config"
	"dfs/internal/pki"
	"dfs/nn"
	"dfs/rpc"
)

const (
	keysFolder = "keys"
	// ownerFile is a client file in a namenode's folder that leads to its socket.
	// It lets root on the leader's machine invite an admin when none is left.
	ownerFile = "owner.toml"
)

// folder is the folder of a node or a client, while it is being set up.
type folder struct {
	role      rpc.Role
	dir, name string
	node      *config.Node // nil for a client
	file      *config.Cluster
	keys      *pki.Keys
	owner     config.Owner
	lock      *config.Lock

	fresh     bool     // it is a node's, and held nothing
	added     []string // the disks that are new to the node
	identity  uint64   // of the datanode whose disks a fresh folder takes over, or 0
	made      []string // the folders that were not there, parents first
	certified bool     // it holds a new certificate, so a failure undoes nothing
}

// prepare does every step that needs no cluster. It uses the namenodes' addresses only to
// choose among this machine's own. After a success, the caller must call release.
func prepare(role rpc.Role, options Options, namenodes []string) (_ *folder, err error) {
	if err := options.check(role); err != nil {
		return nil, err
	}
	f := &folder{role: role, name: cmp.Or(options.Name, defaultName(role))}
	dir := options.Dir
	if dir == "" {
		if dir, err = config.DefaultFolder(role); err != nil {
			return nil, err
		}
	}
	if f.dir, err = config.RealPath(dir); err != nil {
		return nil, err
	}
	if err := f.loadFile(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			f.release(&err)
		}
	}()
	if isNode(role) {
		err = f.prepareNode(options, namenodes)
	} else {
		err = f.prepareClient(options)
	}
	if err == nil {
		err = f.prepareKeys()
	}
	return f, err
}

func isNode(role rpc.Role) bool { return role == rpc.RoleNamenode || role == rpc.RoleDatanode }

func (o Options) check(role rpc.Role) error {
	switch {
	case role != rpc.RoleDatanode && (len(o.Disks) > 0 || o.Reserve != 0):
		return fmt.Errorf("--disk and --reserve are for datanodes, and the role here is %s", role)
	case !isNode(role) && o.Address+o.Listen != "":
		return fmt.Errorf("--address and --listen are for nodes, and the role here is %s", role)
	}
	return config.CheckRack(o.Rack)
}

// loadFile reads the folder's client file, if it has one.
func (f *folder) loadFile() error {
	path := filepath.Join(f.dir, config.ClusterName)
	file, err := config.LoadCluster(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		file = &config.Cluster{Path: path, Keys: keysFolder}
	case err != nil:
		return err
	case file.Keys == "":
		return f.errOtherCluster()
	}
	f.file = file
	return nil
}

func (f *folder) errOtherCluster() error {
	return fmt.Errorf("%s belongs to another cluster: move it away, or name another folder with --dir", f.dir)
}

func (f *folder) prepareClient(options Options) error {
	f.file.Rack = cmp.Or(options.Rack, f.file.Rack)
	if f.role == rpc.RoleAdmin {
		return f.mkdir(f.dir, 0o700) // so that other users' commands do not find it
	}
	return f.mkdir(f.dir, 0o755)
}

func (f *folder) prepareKeys() (err error) {
	dir := f.file.KeysFolder()
	if err := f.mkdir(dir, 0o700); err != nil {
		return err
	}
	if f.keys, err = pki.Prepare(dir); err != nil {
		return err
	}
	if held := f.keys.Credential(); held != nil && rpc.Role(held.Role) != f.role {
		return fmt.Errorf("%s holds the certificate of %s %s: name another folder with --dir", f.dir, held.Role, held.Name)
	}
	return errors.Join(checkWritable(f.dir), checkWritable(dir))
}

// checkWritable finds out whether a file can be stored in a folder.
func checkWritable(dir string) error {
	file, err := os.CreateTemp(dir, "probe")
	if err != nil {
		return err
	}
	_, err = file.Write(make([]byte, 16<<10))
	return errors.Join(err, file.Close(), os.Remove(file.Name()))
}

// mkdir is os.MkdirAll that remembers what it made, and ignores the umask.
func (f *folder) mkdir(dir string, mode os.FileMode) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := f.mkdir(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	if err := os.Mkdir(dir, mode); err != nil {
		return err
	}
	f.made = append(f.made, dir)
	return os.Chmod(dir, mode)
}

// release unlocks the folder. After a failure it removes what was made.
func (f *folder) release(failure *error) {
	undo := *failure != nil && !f.certified
	if undo && f.fresh {
		entries, _ := contents(f.dir)
		for _, name := range entries {
			_ = os.RemoveAll(filepath.Join(f.dir, name))
		}
	}
	if f.lock != nil {
		f.lock.Release()
	}
	if undo {
		for _, dir := range slices.Backward(f.made) {
			_ = os.Remove(dir)
		}
	}
}

func (f *folder) request() *rpc.JoinRequest {
	request := &rpc.JoinRequest{Name: f.name, DisksIdentity: f.identity}
	if f.node != nil {
		request.Hosts, request.Endpoint = pki.Hosts(f.node.Advertise), &rpc.Endpoint{Address: f.node.Advertise}
	}
	return request
}

// namenode returns a configuration for working on the node's folder. It has no address to listen on.
func (f *folder) namenode() nn.Config {
	return nn.Config{Dir: f.dir, Name: f.name, Advertise: f.node.Advertise, KeysDir: f.node.KeysFolder()}
}

// listedNamenodes returns the namenodes that the folder's client file names, if it is of that cluster.
func (f *folder) listedNamenodes(cluster string) []*rpc.Endpoint {
	if f.file.ID != cluster {
		return nil
	}
	return f.file.Endpoints()
}

// finish writes the folder's files, once it has a certificate.
func (f *folder) finish(cluster string, namenodes []*rpc.Endpoint) (Member, error) {
	member := Member{Credential: f.keys.Credential(), Cluster: cluster, Dir: f.dir}
	f.certified = true
	f.file.ID, f.file.Namenodes = cluster, nil
	for _, namenode := range namenodes {
		f.file.Add(config.Namenode{Address: namenode.Address})
	}
	if err := f.file.Save(f.file.Path); err != nil || f.node == nil {
		return member, err
	}
	member.Address = f.node.Advertise
	if f.role == rpc.RoleNamenode {
		socket := config.Namenode{Socket: config.Socket(f.dir), Owner: uint32(f.owner.UID)}
		file := &config.Cluster{ID: cluster, Namenodes: []config.Namenode{socket}}
		if err := file.Save(filepath.Join(f.dir, ownerFile)); err != nil {
			return member, err
		}
	}
	if err := f.node.Save(f.dir); err != nil {
		return member, err
	}
	return member, f.giveToOwner()
}

// defaultClientFiles returns the client files that are in this user's default folders.
func defaultClientFiles() (paths []string) {
	for _, role := range []rpc.Role{rpc.RoleNamenode, rpc.RoleDatanode, rpc.RoleAdmin, rpc.RoleMount, rpc.RoleUser} {
		dir, _ := config.DefaultFolder(role)
		path := filepath.Join(dir, config.ClusterName)
		if _, err := os.Stat(path); dir != "" && err == nil && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}
