// Package setup makes the folders from which nodes and clients take part in a
// cluster of several machines: for a new cluster, for an invitation, or from a backup.
//
// Invariants:
//
//   - An invitation works once, so every local step that can fail is tried before it is used.
//   - A failure removes only what this package made.
//   - A folder of another cluster, or one that holds other files, is refused.
package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"

	"dfs/internal/config"
	"dfs/internal/pki"
	"dfs/internal/random"
	"dfs/nn"
	"dfs/rpc"
)

// Options are what may be chosen on the machine itself. All have defaults.
// A folder that is set up again keeps its old values by default.
type Options struct {
	// Namenode is where to join, in place of the addresses that the invitation has.
	Namenode string

	Dir, Name, Rack string
	// For nodes. Address is HOST or HOST:PORT, as others reach it.
	Address, Listen string
	// For datanodes.
	Disks   []string
	Reserve config.Size
}

// Member is a node or a client that has been set up.
type Member struct {
	Credential *rpc.Credential
	Cluster    string
	Dir        string
	Address    string // of a node
}

// Join sets up a folder with an invitation. A folder that has joined before keeps its settings
// and its replicas, and gets a new certificate.
func Join(ctx context.Context, invitation *rpc.Invitation, options Options) (member Member, err error) {
	if invitation.Name != "" && options.Name != "" && options.Name != invitation.Name {
		return member, fmt.Errorf("the invitation is for %s: leave --name out", invitation.Name)
	}
	options.Name = cmp.Or(invitation.Name, options.Name)
	if options.Namenode != "" {
		invitation = proto.CloneOf(invitation)
		invitation.Addresses = []string{withPort(options.Namenode, rpc.RoleNamenode)}
	}
	f, err := prepare(rpc.Role(invitation.Role), options, invitation.Addresses)
	if err != nil {
		return member, err
	}
	defer f.release(&err)
	if held := f.keys.Credential(); held != nil && !f.keys.Trusts(invitation) {
		return member, f.errOtherCluster()
	}
	admission, err := f.keys.Join(ctx, invitation, f.request())
	if rpc.CodeOf(err) == rpc.Code_EXISTS && options.Name == "" && !isNode(f.role) { // one machine may have several mounts or admins
		f.name = fmt.Sprintf("%.57s-%x", f.name, random.Bytes(3))
		admission, err = f.keys.Join(ctx, invitation, f.request())
	}
	if rpc.IsNoLeader(err) && options.Namenode == "" {
		return member, fmt.Errorf("%w: if these namenodes have been replaced, name a new one with --namenode", err)
	}
	if err != nil {
		return member, err
	}
	f.certified = true
	if f.role == rpc.RoleNamenode {
		if err := nn.Rejoin(f.namenode()); err != nil {
			return member, err
		}
	}
	return f.finish(admission.Cluster, admission.Namenodes)
}

// Init starts a cluster: it sets up the first namenode, and an admin in adminDir.
func Init(ctx context.Context, options Options, adminDir string) (namenode, admin Member, err error) {
	return bootstrap(ctx, options, adminDir, func(node, admin *folder) (nn.Config, error) {
		if !node.fresh {
			return nn.Config{}, fmt.Errorf("%s holds a namenode already: start that one, or name another folder with --dir", node.dir)
		}
		if admin.keys.Credential() != nil {
			return nn.Config{}, fmt.Errorf("%s holds the admin of another cluster: name another folder with --admin-dir", admin.dir)
		}
		config := node.namenode()
		config.Create = true
		return config, nil
	})
}

// Restore sets up a cluster's only namenode from source: a backup, a dated image, or
// a stopped namenode's folder, which may be the one that is restored. Admin is
// empty if none was needed in adminDir.
func Restore(ctx context.Context, source string, options Options, adminDir string) (namenode, admin Member, err error) {
	if source, err = config.RealPath(source); err != nil {
		return namenode, admin, err
	}
	if info, err := os.Stat(source); err != nil {
		return namenode, admin, err
	} else if info.IsDir() && config.InUse(source) {
		return namenode, admin, &config.InUseError{Dir: source, Pid: config.Pid(source)}
	}
	if node, err := config.LoadNode(options.Dir, rpc.RoleNamenode); options.Dir != "" && err == nil && node.Keys == "" {
		return Member{Dir: node.Dir, Credential: &rpc.Credential{Role: string(node.Role), Name: node.Name}}, admin, restoreLocal(node, source)
	}
	return bootstrap(ctx, options, adminDir, func(node, _ *folder) (nn.Config, error) {
		if err := nn.Restore(node.namenode(), source); err != nil {
			return nn.Config{}, err
		}
		return node.namenode(), copyRevocations(source, node.keys)
	})
}

// copyRevocations copies the list of revoked certificates, if the source is a namenode's
// folder. A log that is damaged or behind may lack some of them.
func copyRevocations(source string, to *pki.Keys) error {
	from, err := pki.Open(filepath.Join(source, keysFolder))
	if err != nil {
		return nil // a file, or a copy of the log alone
	}
	return to.Revoke(slices.Collect(maps.Keys(from.Revoked())))
}

// restoreLocal restores the namenode of a one-machine cluster, which needs no certificates.
func restoreLocal(node *config.Node, source string) error {
	lock, err := config.LockFolder(node.Dir)
	if err != nil {
		return err
	}
	defer lock.Release()
	return nn.Restore(nn.Config{Dir: node.Dir, Name: node.Name, Socket: config.Socket(node.Dir)}, source)
}

// bootstrap runs a namenode alone, until it has issued certificates for itself and an admin.
// Begin checks or fills the two folders, and returns the namenode's configuration.
func bootstrap(ctx context.Context, options Options, adminDir string, begin func(node, admin *folder) (nn.Config, error)) (namenode, admin Member, err error) {
	node, err := prepare(rpc.RoleNamenode, options, nil)
	if err != nil {
		return namenode, admin, err
	}
	defer node.release(&err)
	client, err := prepare(rpc.RoleAdmin, Options{Dir: adminDir}, nil)
	if err != nil {
		return namenode, admin, err
	}
	defer client.release(&err)
	config, err := begin(node, client)
	if err != nil {
		return namenode, admin, err
	}

	held := client.keys.Credential()
	cluster, err := nn.Certify(ctx, config, client.keys, client.name)
	if err != nil {
		return namenode, admin, err
	}
	if node.keys, err = pki.Open(config.KeysDir); err != nil {
		return namenode, admin, err
	}
	// The files go on naming the older namenodes, in case the restore is abandoned.
	namenode, err = node.finish(cluster.Id, slices.Concat(node.listedNamenodes(cluster.Id), cluster.Namenodes))
	if err == nil && (held == nil || client.file.ID == cluster.Id) {
		admin, err = client.finish(cluster.Id, slices.Concat(client.listedNamenodes(cluster.Id), cluster.Namenodes))
	}
	return namenode, admin, err
}

// Repoint adds a namenode's address to client files: the one that is named, or all
// in this machine's default places. It returns those that it changed.
func Repoint(address, clusterFile string) (changed []string, err error) {
	namenode := config.Namenode{Address: withPort(address, rpc.RoleNamenode)}
	paths := []string{clusterFile}
	if clusterFile == "" {
		paths = defaultClientFiles()
	}
	for _, path := range paths {
		file, failed := config.LoadCluster(path)
		if failed == nil && file.Keys == "" {
			failed = fmt.Errorf("%s is of a cluster that serves one machine", file.Path)
		}
		if failed == nil {
			file.Add(namenode)
			failed = file.Save(file.Path)
		}
		err = errors.Join(err, failed)
		if failed == nil {
			changed = append(changed, file.Path)
		}
	}
	if len(paths) == 0 {
		err = errors.New("nothing has joined a cluster here, in the default folders: name a client file with --cluster")
	}
	return changed, err
}
