package shell

import (
	"errors"
	"iter"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/rpc"
)

// cluster is the volume that dfs keeps.
type cluster struct{ *invocation }

func (c cluster) stat(name string, follow bool) (*rpc.Attr, error) {
	info, err := c.dfs.Lstat(c.ctx, name)
	if err != nil {
		return nil, err
	}
	if follow && info.Mode().Type() == os.ModeSymlink {
		if target, err := c.dfs.Stat(c.ctx, name); err == nil {
			return target.Attr, nil
		}
	}
	return info.Attr, nil
}

func (c cluster) list(dir item) iter.Seq2[item, error] {
	return func(yield func(item, error) bool) {
		for info, err := range c.dfs.EntriesOf(c.ctx, client.NewFileInfo(dir.path, dir.attr)) {
			if err == nil && !isName(info.Name()) {
				err = rpc.Errorf(rpc.Code_CORRUPT, "the namenode lists an entry named %q", info.Name())
			}
			if err != nil {
				yield(item{}, err)
				return
			}
			if !yield(dir.child(info.Name(), info.Attr), nil) {
				return
			}
		}
	}
}

func (c cluster) open(file item) (source, error) {
	f, err := c.openFile(file)
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (c *invocation) openFile(file item) (*client.File, error) {
	switch {
	case file.isDir():
		return nil, syscall.EISDIR
	case file.isSymlink():
		return nil, syscall.ENOENT // the link is dangling, or it would have been followed
	}
	return c.dfs.OpenAt(c.ctx, file.ref(), client.OpenOptions{})
}

func (c cluster) measure(tree item) int64 {
	usage, _ := c.summarize(tree)
	return int64(usage.GetBytes())
}

func (c *invocation) summarize(tree item) (*rpc.Usage, error) {
	attr := tree.attr
	if tree.isFile() && attr.Coding == nil { // this saves a request for each file of a large directory
		return &rpc.Usage{Files: 1, Bytes: attr.Size, RawBytes: attr.Stored * uint64(attr.Replication)}, nil
	}
	_, usage, err := c.dfs.ByRef().Usage(c.ctx, tree.ref())
	return usage, err
}

func (c cluster) xattrs(file item) (all []xattr, err error) {
	if !file.attr.HasXattrs {
		return nil, nil
	}
	names, err := c.dfs.ByRef().ListXattrs(c.ctx, file.ref())
	for _, name := range names {
		if !strings.HasPrefix(string(name), "user.") {
			continue
		}
		value, err := c.dfs.ByRef().GetXattr(c.ctx, file.ref(), string(name))
		if err != nil {
			return nil, err
		}
		all = append(all, xattr{string(name), value})
	}
	return all, err
}

func (c cluster) openFolder(dir item) (folder, error) {
	return clusterFolder{inode{c.invocation, dir.ref()}}, nil
}

func (cluster) uri(name string) string { return "dfs://" + name }

func (c *invocation) setAttr(file *rpc.Ref, change *rpc.AttrChange) error {
	_, err := c.dfs.ByRef().SetAttr(c.ctx, &rpc.SetAttr{Ref: file, Change: change})
	return err
}

func (c *invocation) setXattr(file *rpc.Ref, x xattr) error {
	set := &rpc.SetXattr{Ref: file, Name: []byte(x.name), Value: x.value}
	_, err := c.dfs.ByRef().SetXattr(c.ctx, set)
	return err
}

func (c *invocation) remove(name *rpc.Ref, kind rpc.Remove_Kind) error {
	_, err := c.dfs.ByRef().Remove(c.ctx, &rpc.Remove{Ref: name, Kind: kind})
	return err
}

// newFile returns the options of an open that may make a file.
func (c *invocation) newFile(flag int) client.OpenOptions {
	mode := c.defaults.fileMode()
	return client.OpenOptions{Flag: flag, Mode: mode.bits, Umask: mode.umask, Replication: c.defaults.replication, BlockSize: c.defaults.blockSize}
}

// inode is a file or a directory of the cluster.
type inode struct {
	*invocation
	ref *rpc.Ref
}

func (n inode) change(change *rpc.AttrChange) error { return n.setAttr(n.ref, change) }
func (n inode) setXattr(x xattr) error              { return n.invocation.setXattr(n.ref, x) }

type clusterFolder struct{ inode }

func (f clusterFolder) at(name string) *rpc.Ref {
	return &rpc.Ref{Inode: f.ref.Inode, Snapshot: f.ref.Snapshot, Path: []byte(name)}
}

func (f clusterFolder) create(create *rpc.Create) (*rpc.Attr, error) {
	create.Exclusive = true
	made, err := f.dfs.ByRef().Create(f.ctx, create)
	return made.Attr, err
}

func (f clusterFolder) subfolder(name string, mode newMode) (folder, error) {
	attr, err := f.create(&rpc.Create{Ref: f.at(name), Mode: syscall.S_IFDIR | mode.bits, Umask: mode.umask})
	if errors.Is(err, syscall.EEXIST) {
		attr, err = f.dfs.ByRef().Stat(f.ctx, f.at(name))
	}
	if err != nil {
		return nil, err
	}
	dir := item{attr: attr}
	if !dir.isDir() {
		return nil, syscall.ENOTDIR
	}
	return clusterFolder{inode{f.invocation, dir.ref()}}, nil
}

func (f clusterFolder) symlink(name, target string, replace bool) error {
	if replace {
		if err := f.remove(f.at(name), rpc.Remove_FILE); err != nil && !isAbsent(err) {
			return err
		}
	}
	_, err := f.create(&rpc.Create{Ref: f.at(name), Mode: syscall.S_IFLNK | 0o777, Target: []byte(target)})
	return err
}

// createTemp makes a file without a name. The file vanishes if the process dies.
func (f clusterFolder) createTemp(mode newMode) (tempFile, error) {
	options := f.newFile(os.O_WRONLY | unix.O_TMPFILE)
	options.Mode, options.Umask = mode.bits, mode.umask
	file, err := f.dfs.OpenAt(f.ctx, f.ref, options)
	if err != nil {
		return nil, err
	}
	return clusterTempFile{file, inode{f.invocation, &rpc.Ref{Inode: file.Attr().Inode}}, f}, nil
}

func (f clusterFolder) close() {}

type clusterTempFile struct {
	*client.File
	attributeSetter
	dir clusterFolder
}

func (d clusterTempFile) publish(name string, replace bool) error {
	return d.Publish(d.dir.ctx, d.dir.at(name), replace)
}

func (d clusterTempFile) discard() { _ = d.Close() } // an error does not matter, as the file is thrown away
