package fuseops

import (
	"context"
	"strings"

	"dfs/client"
	"dfs/rpc"
)

// In a subtree, .trash/USER/DELETION is the cluster's /.trash/USER/DELETION/ROOT'S/PATH. The deletions
// that have no such directory are hidden, and so are the users who have only those. Every
// node is still a directory or a file of the cluster, so nothing below a DELETION is special.

// trashLevel tells apart the directories whose entries a subtree does not show as they are.
type trashLevel int

const (
	ordinary trashLevel = iota
	trashRoot
	userTrash
)

var errHidden = rpc.Errorf(rpc.Code_NOT_FOUND, "nothing in it was deleted under the mount's root")

func (s *subtree) levelOf(id uint64) trashLevel {
	s.mu.Lock()
	trash := s.trash
	s.mu.Unlock()
	if id == trash {
		return trashRoot
	}
	if n := s.nodes.get(id); trash != 0 && n != nil && s.nodes.state(n).name.parent == trash {
		return userTrash
	}
	return ordinary
}

// entry returns the entry of the cluster that a name on the mount stands for.
func (s *subtree) entry(ctx context.Context, of name) (*rpc.Ref, error) {
	ref := s.nodes.ref(of)
	if of == (name{rpc.RootInode, rpc.TrashName}) {
		return s.trashEntry(ctx, ref)
	}
	switch s.levelOf(of.parent) {
	case trashRoot:
		user, err := s.calls.Stat(ctx, ref)
		// A folder that the kernel knows stays, so that `rm -r` can empty it and then remove it.
		if err == nil && s.nodes.get(inodeNumber(user)) == nil {
			err = s.checkHasDeletions(ctx, client.InodeRef(user))
		}
		return ref, err
	case userTrash:
		deletion, err := s.calls.Stat(ctx, ref)
		if err == nil {
			ref, _, err = s.rootIn(ctx, deletion)
		}
		return ref, err
	}
	return ref, nil
}

// trashEntry returns the cluster's trash, unless the root has an entry of that name: no file is ever hidden.
func (s *subtree) trashEntry(ctx context.Context, own *rpc.Ref) (*rpc.Ref, error) {
	if _, err := s.calls.Stat(ctx, own); rpc.CodeOf(err) != rpc.Code_NOT_FOUND {
		return own, err
	}
	ref := client.LinkRef(rpc.TrashRoot)
	attr, err := s.calls.Stat(ctx, ref)
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.trash = attr.Inode
	}
	return ref, err
}

// rootIn returns the directory that a deletion has at the root's path. It goes one name
// at a time, because the namenode would follow a deleted symbolic link out of the trash.
func (s *subtree) rootIn(ctx context.Context, deletion *rpc.Attr) (ref *rpc.Ref, dir *rpc.Attr, err error) {
	root, err := s.locate(ctx)
	if err != nil {
		return nil, nil, err
	}
	dir = deletion
	for base := range strings.SplitSeq(strings.TrimPrefix(root, "/"), "/") {
		ref = client.InodeRef(dir)
		ref.Path = []byte(base)
		dir, err = s.calls.Stat(ctx, ref)
		if isOutOfReach(err) || err == nil && !isDirectory(dir) {
			err = errHidden
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return ref, dir, nil
}

// checkHasDeletions fails with NOT_FOUND if a user's folder would be empty.
func (s *subtree) checkHasDeletions(ctx context.Context, user *rpc.Ref) error {
	for deletion, err := range s.calls.Entries(ctx, user, "") {
		if err == nil {
			_, _, err = s.rootIn(ctx, deletion.Attr)
		}
		if !isOutOfReach(err) {
			return err
		}
	}
	return errHidden
}

// filter turns a page of a directory's listing into what the mount shows of it.
func (s *subtree) filter(ctx context.Context, dir *node, entries []*rpc.Entry) (shown []*rpc.Entry, err error) {
	level := s.levelOf(dir.id)
	if level == ordinary {
		return entries, nil
	}
	for _, entry := range entries {
		attr := entry.Attr
		if level == trashRoot {
			err = s.checkHasDeletions(ctx, client.InodeRef(attr))
		} else {
			_, attr, err = s.rootIn(ctx, attr)
		}
		if err == nil {
			shown = append(shown, &rpc.Entry{Name: entry.Name, Attr: attr})
		} else if !isOutOfReach(err) {
			return nil, err
		}
	}
	return shown, nil
}

// isOutOfReach recognises the error for a part of the trash that has just expired, never existed, or is another user's.
func isOutOfReach(err error) bool {
	return isAbsent(err) || rpc.CodeOf(err) == rpc.Code_ACCESS_DENIED
}
