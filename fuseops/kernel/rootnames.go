package kernel

import (
	"github.com/hanwen/go-fuse/v2/fuse"
)

// go-fuse answers for the name .go-fuse-epoll-hack in the root by itself, as if a file had it. It needs
// that only to mount in its own way. So requests for names in the root pass through it under another node id.
const rootAlias = ^uint64(0) - 1

func hideRoot(header *fuse.InHeader) {
	switch header.Opcode {
	case opLookup, opSymlink, opMknod, opMkdir, opUnlink, opRmdir, opRename, opLink, opCreate, opRename2:
		if header.NodeId == fuse.FUSE_ROOT_ID {
			header.NodeId = rootAlias
		}
	}
}

func showRoot(header *fuse.InHeader) {
	if header.NodeId == rootAlias {
		header.NodeId = fuse.FUSE_ROOT_ID
	}
}

// rootNames undoes hideRoot for each of its requests.
type rootNames struct{ FileSystem }

func (r rootNames) Lookup(cancel <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	showRoot(in)
	return r.FileSystem.Lookup(cancel, in, name, out)
}

func (r rootNames) Symlink(cancel <-chan struct{}, in *fuse.InHeader, target, name string, out *fuse.EntryOut) fuse.Status {
	showRoot(in)
	return r.FileSystem.Symlink(cancel, in, target, name, out)
}

func (r rootNames) Mknod(cancel <-chan struct{}, in *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	showRoot(&in.InHeader)
	return r.FileSystem.Mknod(cancel, in, name, out)
}

func (r rootNames) Mkdir(cancel <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	showRoot(&in.InHeader)
	return r.FileSystem.Mkdir(cancel, in, name, out)
}

func (r rootNames) Unlink(cancel <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	showRoot(in)
	return r.FileSystem.Unlink(cancel, in, name)
}

func (r rootNames) Rmdir(cancel <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	showRoot(in)
	return r.FileSystem.Rmdir(cancel, in, name)
}

func (r rootNames) Rename(cancel <-chan struct{}, in *fuse.RenameIn, from, to string) fuse.Status {
	showRoot(&in.InHeader)
	return r.FileSystem.Rename(cancel, in, from, to)
}

func (r rootNames) Link(cancel <-chan struct{}, in *fuse.LinkIn, name string, out *fuse.EntryOut) fuse.Status {
	showRoot(&in.InHeader)
	return r.FileSystem.Link(cancel, in, name, out)
}

func (r rootNames) Create(cancel <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	showRoot(&in.InHeader)
	return r.FileSystem.Create(cancel, in, name, out)
}
