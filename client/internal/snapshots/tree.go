// Package snapshots compares a directory's snapshots, and restores one. It does both
// with ordinary requests, so the namenode checks every step.
//
// Its invariants:
//
//   - Below the top directory, files are named by inode. A symbolic link that someone
//     makes during a walk cannot lead it out of the tree.
//   - A restore walks the tree twice: a checker changes nothing, and then a restorer
//     takes the same steps. The restorer starts only if the checker found no refusal.
//   - Without RestoreOptions.Force, a restore deletes nothing for good.
package snapshots

import (
	"bytes"
	"context"
	"iter"
	"path"
	"strings"
	"syscall"

	"dfs/client/internal/byref"
	"dfs/internal/access"
	"dfs/rpc"
)

// Path returns where a directory's snapshot is read.
func Path(dir, name string) string { return path.Join(dir, rpc.SnapshotName, name) }

// treeEntry is a file in one of two trees that are compared. Nil means that the tree lacks the name.
type treeEntry struct {
	Attr *rpc.Attr
	path string // where the walk found it; requests do not use it
}

func (e *treeEntry) name() string      { return path.Base(e.path) }
func (e *treeEntry) fileType() uint32  { return e.Attr.Mode & syscall.S_IFMT }
func (e *treeEntry) isDir() bool       { return e.fileType() == syscall.S_IFDIR }
func (e *treeEntry) isRegular() bool   { return e.fileType() == syscall.S_IFREG }
func (e *treeEntry) file() access.File { return access.FileOf(e.Attr) }

func (e *treeEntry) sameType(other *treeEntry) bool {
	return e != nil && other != nil && e.fileType() == other.fileType()
}

func (e *treeEntry) sameACLs(other *treeEntry) bool {
	return bytes.Equal(e.Attr.Acl, other.Attr.Acl) && bytes.Equal(e.Attr.DefaultAcl, other.Attr.DefaultAcl)
}

// ref names the file by its inode.
func (e *treeEntry) ref() *rpc.Ref { return byref.Inode(e.Attr) }

// childRef names an entry of the directory.
func (e *treeEntry) childRef(name string) *rpc.Ref { return byref.Child(e.Attr, name) }

// treeReader lists and compares trees. It changes nothing.
type treeReader struct{ calls byref.Calls }

// treeAt describes a directory as a snapshot has it or, for "", as it is now.
func (t treeReader) treeAt(ctx context.Context, dir, snapshot string) (*treeEntry, error) {
	if snapshot == "." || snapshot == ".." || strings.Contains(snapshot, "/") {
		return nil, rpc.Errorf(rpc.Code_INVALID, "%q cannot be the name of a snapshot", snapshot)
	}
	name := dir
	if snapshot != "" {
		name = Path(dir, snapshot)
	}
	attr, err := t.calls.ForPath("stat", name).Stat(ctx, byref.Path(name))
	if snapshot != "" && rpc.CodeOf(err) == rpc.Code_NOT_FOUND {
		return nil, rpc.Errorf(rpc.Code_NOT_FOUND, "%s has no snapshot named %q: see dfs snapshot ls", dir, snapshot)
	}
	if err != nil {
		return nil, err
	}
	return &treeEntry{attr, name}, nil
}

// entriesIn yields a directory's entries in name order. An error comes with nil, and ends it.
func (t treeReader) entriesIn(ctx context.Context, dir *treeEntry) iter.Seq2[*treeEntry, error] {
	return func(yield func(*treeEntry, error) bool) {
		for entry, err := range t.calls.ForPath("readdir", dir.path).Entries(ctx, dir.ref(), "") {
			if err != nil {
				yield(nil, err)
				return
			}
			if !yield(&treeEntry{entry.Attr, path.Join(dir.path, string(entry.Name))}, nil) {
				return
			}
		}
	}
}

// eachEntry visits a directory's entries, in name order.
func (t treeReader) eachEntry(ctx context.Context, dir *treeEntry, visit func(*treeEntry) error) error {
	for entry, err := range t.entriesIn(ctx, dir) {
		if err != nil {
			return err
		}
		if err := visit(entry); err != nil {
			return err
		}
	}
	return nil
}

// pairEntries visits each name that either directory has, in name order.
func (t treeReader) pairEntries(ctx context.Context, a, b *treeEntry, visit func(name string, inA, inB *treeEntry) error) error {
	next, stop := iter.Pull2(t.entriesIn(ctx, b))
	defer stop()
	ahead, failure, _ := next() // the first entry of b that has not been visited
	take := func() *treeEntry {
		taken := ahead
		ahead, failure, _ = next()
		return taken
	}
	// visitOnlyInB visits the entries of b that sort before an entry of a, or for nil all of them.
	visitOnlyInB := func(until *treeEntry) error {
		for ahead != nil && (until == nil || ahead.name() < until.name()) {
			inB := take()
			if err := visit(inB.name(), nil, inB); err != nil {
				return err
			}
		}
		return failure
	}
	err := t.eachEntry(ctx, a, func(inA *treeEntry) error {
		if err := visitOnlyInB(inA); err != nil {
			return err
		}
		var inB *treeEntry
		if ahead != nil && ahead.name() == inA.name() {
			inB = take()
		}
		return visit(inA.name(), inA, inB)
	})
	if err != nil {
		return err
	}
	return visitOnlyInB(nil)
}
