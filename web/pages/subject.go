package pages

import (
	"cmp"
	"io/fs"
	"path"

	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/gateway"
	"dfs/internal/access"
	"dfs/internal/settings"
	"dfs/rpc"
)

// subject is the file or directory that a page is about, and what the user may do with it.
type subject struct {
	entryView
	// Link is set if the path is a symbolic link. The entry is then what it leads to, or
	// the link itself if it cannot be followed. LinkProblem then says why.
	Link                *rpc.Attr
	LinkProblem         string
	InTrash, InSnapshot bool
	Restorable          bool
	// Deletable says that the user may delete it, and Recoverable that it would go to the trash.
	Deletable, Recoverable bool
	// Adjustable says that the user may set its replication and coding, and Owned that the user has an owner's rights.
	Adjustable, Owned bool
	Overwritable      bool // user.dfs.overwrite is on for it
	MaxReplication    int
	Codings           []string
	ACL               []aclLine // empty if the mode says it all
}

// Changeable says that the subject is in the live tree.
func (s subject) Changeable() bool { return !s.InTrash && !s.InSnapshot }

func (r *request) files() error {
	s, err := r.findSubject()
	if err != nil {
		return err
	}
	if s.Kind == "folder" {
		return r.directory(s)
	}
	return r.file(s)
}

func (r *request) findSubject() (s subject, err error) {
	named, err := r.dfs.Lstat(r.ctx, r.path)
	if err != nil {
		return s, err
	}
	attr := named.Attr
	if named.Mode().Type() == fs.ModeSymlink {
		s.Link = named.Attr
		switch target, err := r.dfs.Stat(r.ctx, r.path); {
		case err == nil:
			attr = target.Attr
		case rpc.CodeOf(err) == rpc.Code_NOT_FOUND:
			s.LinkProblem = "nothing in the cluster has that path"
		default:
			s.LinkProblem = rpc.AsError(err).Error()
		}
	}
	s.entryView, s.ACL = r.describe(r.path, attr), r.describeACL(attr)
	s.InSnapshot, s.InTrash = attr.Snapshot != 0, rpc.InTrash(r.path)
	s.MaxReplication, s.Codings = settings.MaxReplication.Get(r.dfs.Settings()), rpc.CodingNames()
	_, _, s.Restorable = client.SplitTrashPath(r.path)
	s.Owned = r.user().Owns(access.FileOf(attr))
	if s.Changeable() && (s.Kind == "file" || s.Kind == "folder") {
		s.Adjustable = r.user().OwnsOrMay(access.FileOf(attr), access.Write) && attr.Protection.Letters() == ""
		s.Overwritable = r.xattr(rpc.OverwriteXattr) == "on"
	}
	s.Deletable = !s.InTrash && named.Attr.Snapshot == 0 && r.mayDelete(named)
	if s.Deletable {
		s.Recoverable, _ = r.dfs.KeepsTrash(r.ctx, path.Dir(r.path)) // after an error, the page warns that the deletion is final
	}
	return s, nil
}

// xattr returns an attribute of the page's file, or "" if it has none that the user may read.
func (r *request) xattr(name string) string {
	value, _ := r.dfs.GetXattr(r.ctx, r.path, name)
	return string(value)
}

// user returns who the page acts for. It serves only to hide buttons: the namenode judges every request.
func (r *request) user() access.User {
	bearer := gateway.Bearer(r.ctx)
	return access.UserOf(&rpc.Caller{Uid: bearer.Uid, Gid: bearer.Gid, Groups: bearer.Groups, Admin: bearer.Role == string(rpc.RoleAdmin)})
}

// mayDelete foresees whether the page's own name can be removed. It does not check permissions deeper in a tree.
func (r *request) mayDelete(named *client.FileInfo) bool {
	if r.path == "/" || named.Attr.Protection.Letters() != "" {
		return false
	}
	dir, err := r.dfs.ByRef().Access(r.ctx, client.PathRef(path.Dir(r.path)), unix.W_OK|unix.X_OK)
	if err != nil || dir.Protection.Letters() != "" || !r.user().StickyAllowsRemove(access.FileOf(dir), access.FileOf(named.Attr)) {
		return false
	}
	if !named.IsDir() || named.Attr.Children == 0 {
		return true
	}
	holdsProtected := cmp.Or(r.xattr(rpc.ProtectedXattr), "0") != "0"
	return !holdsProtected && r.may(r.path, unix.R_OK|unix.W_OK|unix.X_OK) == nil
}

// may asks the namenode whether the user has some of R_OK, W_OK and X_OK.
func (r *request) may(name string, rights uint32) error {
	_, err := r.dfs.ByRef().Access(r.ctx, client.PathRef(name), rights)
	return err
}
