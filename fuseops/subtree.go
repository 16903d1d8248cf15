package fuseops

import (
	"context"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"

	"dfs/client"
	"dfs/rpc"
)

// subtree is what a mount with the option subdir shows: one directory as its root, and in
// .trash what was deleted under it (subtree_trash.go).
//
// The root node stands for the directory's inode, so the mount follows a rename. While the
// directory is deleted, the root answers ESTALE. If a directory is then at its last path, that
// one becomes the root, because a restore may bring a directory back as another inode.
//
// The kernel resolves ".." and symbolic links itself, so only a file handle can name something outside.
type subtree struct {
	calls client.RefCalls
	nodes *nodeTable

	mu      sync.Mutex // guards the other fields
	path    string     // where the root was last seen or, before that, the option's value
	expires instant    // when the path must be checked again
	trash   uint64     // the trash's inode, or 0 until it has been looked up
}

func newSubtree(calls client.RefCalls, nodes *nodeTable, path string) *subtree {
	nodes.setRoot(&rpc.Attr{Inode: noInode})
	return &subtree{calls: calls, nodes: nodes, path: path}
}

// noInode is the root's until it is found. No file has it, so a request for it is STALE.
const noInode = 1<<inodeBits - 1

// lastPath returns where the root was last seen, and whether that was recent enough to trust.
func (s *subtree) lastPath() (path string, fresh bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.path, !s.expires.passed()
}

// locate returns the root's path in the cluster, and makes sure that the root node stands for a live directory.
func (s *subtree) locate(ctx context.Context) (string, error) {
	if last, fresh := s.lastPath(); fresh {
		return last, nil
	}
	return s.locateNow(ctx)
}

// locateNow is locate, and always asks the namenode.
func (s *subtree) locateNow(ctx context.Context) (string, error) {
	last, _ := s.lastPath()
	root := s.nodes.get(rpc.RootInode)
	if root.inode == noInode {
		return s.adopt(ctx, last, true)
	}
	now, err := s.directories(ctx, root.ref())
	switch code := rpc.CodeOf(err); {
	case code == rpc.Code_ACCESS_DENIED: // the namenode checks this caller itself, and will refuse its other requests too
		return last, nil
	case err == nil && !rpc.InTrash(now[0]):
		return s.seenAt(now[0]), nil
	case err == nil || code == rpc.Code_STALE || code == rpc.Code_NO_XATTR:
		return s.adopt(ctx, last, false)
	}
	return "", err
}

// adopt makes the directory at a path the root. Only the first may be reached through symbolic
// links: whoever deletes the root must not be able to point the mount at another tree.
func (s *subtree) adopt(ctx context.Context, at string, first bool) (string, error) {
	attr, err := s.calls.Stat(ctx, client.PathRef(at))
	if isAbsent(err) && !first {
		return "", errRootDeleted(at)
	}
	if rpc.CodeOf(err) == rpc.Code_NOT_FOUND {
		return "", rpc.Errorf(rpc.Code_NOT_FOUND, "the cluster has no such directory: check the path, or make it with `dfs fs -mkdir -p`")
	}
	if err != nil {
		return "", err
	}
	paths, err := s.directories(ctx, client.InodeRef(attr))
	switch code := rpc.CodeOf(err); {
	case !first && (!isDirectory(attr) || err == nil && paths[0] != at):
		return "", errRootDeleted(at)
	case !isDirectory(attr):
		return "", rpc.Errorf(rpc.Code_NOT_DIRECTORY, "that is a file: give a directory, such as %s", path.Dir(at))
	case code == rpc.Code_INVALID:
		return "", rpc.Errorf(rpc.Code_UNSUPPORTED, "this needs feature level 2: finish the cluster's upgrade")
	case err != nil:
		return "", err
	case rpc.InTrash(paths[0]):
		return "", rpc.Errorf(rpc.Code_INVALID, "that is in the trash: bring it back with `dfs trash restore` first")
	}
	s.nodes.setRoot(attr)
	return s.seenAt(paths[0]), nil
}

func errRootDeleted(at string) error {
	return rpc.Errorf(rpc.Code_STALE, "%s has been deleted: restore it, or unmount", at)
}

// seenAt notes the root's path, and returns it.
func (s *subtree) seenAt(path string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.path, s.expires = path, after(cacheTime)
	return path
}

// directories returns the paths in rpc.DirectoriesXattr, of which there is at least one.
func (s *subtree) directories(ctx context.Context, ref *rpc.Ref) ([]string, error) {
	value, err := s.calls.GetXattr(ctx, ref, rpc.DirectoriesXattr)
	return strings.Split(strings.TrimSuffix(string(value), "\x00"), "\x00"), err
}

// checkInside fails with STALE unless a file lies under the root, or was deleted from there.
func (s *subtree) checkInside(ctx context.Context, attr *rpc.Attr) error {
	root, err := s.locate(ctx)
	if err != nil {
		return err
	}
	inside := func(dir string) bool {
		if _, original, ok := client.SplitTrashPath(dir); ok {
			dir = original
		}
		return !rpc.InTrash(dir) && strings.HasPrefix(dir+"/", strings.TrimSuffix(root, "/")+"/")
	}
	// The caller may have no right to the directories above the root, and a squashed root none to those below.
	for _, asker := range []*rpc.Caller{{Checked: true}, client.CallerOf(ctx)} {
		paths, err := s.directories(client.WithCaller(ctx, asker), client.InodeRef(attr))
		if err == nil && slices.ContainsFunc(paths, inside) {
			return nil
		}
		if err != nil && !isAbsent(err) && rpc.CodeOf(err) != rpc.Code_ACCESS_DENIED {
			return err
		}
	}
	return rpc.Errorf(rpc.Code_STALE, "inode %d is not under %s", attr.Inode, root)
}

func isDirectory(attr *rpc.Attr) bool { return attr.Mode&syscall.S_IFMT == syscall.S_IFDIR }

// isAbsent recognises the errors that say that there is no such thing.
func isAbsent(err error) bool {
	switch rpc.CodeOf(err) {
	case rpc.Code_NOT_FOUND, rpc.Code_NOT_DIRECTORY, rpc.Code_SYMLINK_LOOP, rpc.Code_STALE, rpc.Code_NO_XATTR:
		return true
	}
	return false
}
