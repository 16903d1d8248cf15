package trash

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/client/internal/byref"
	"dfs/rpc"
)

// Restored is the outcome of a restore.
type Restored struct {
	Count uint64 // of the names that were put back
	// Blocked counts the paths that stay in the trash because something is in
	// their place, and Examples names the first few.
	Blocked  int
	Examples []string
}

const maxExamples = 20

// Restore puts back what was deleted at and under a path. If since is zero it undoes
// the path's latest deletion, and otherwise all deletions since then.
func Restore(ctx context.Context, calls byref.Calls, name string, since time.Time) (Restored, error) {
	what := &rpc.RestoreTrash{Path: []byte(name)}
	if !since.IsZero() {
		what.Since = new(since.UnixNano())
	}
	return restoreAll(ctx, calls, what)
}

// RestoreFrom puts back just what lies at a path in the trash.
func RestoreFrom(ctx context.Context, calls byref.Calls, name string) (Restored, error) {
	deletion, original, ok := SplitPath(name)
	if !ok {
		return Restored{}, rpc.Errorf(rpc.Code_INVALID, "%q is not within a deletion, as in %s/USER/DELETION/PATH", name, rpc.TrashRoot)
	}
	attr, err := calls.ForPath("lstat", deletion).Stat(ctx, byref.NoFollow(deletion))
	if err != nil {
		return Restored{}, err
	}
	return restoreAll(ctx, calls, &rpc.RestoreTrash{Path: []byte(original), Deletion: attr.Inode})
}

// restoreAll repeats a request until the namenode has done all of its work.
func restoreAll(ctx context.Context, calls byref.Calls, what *rpc.RestoreTrash) (restored Restored, err error) {
	calls = calls.ForPath("restore", string(what.Path))
	for {
		step, err := calls.RestoreTrash(ctx, what)
		if err != nil {
			return restored, err
		}
		restored.Count += step.Count
		restored.Blocked += len(step.Blocked)
		for _, blocked := range step.Blocked[:min(len(step.Blocked), maxExamples-len(restored.Examples))] {
			restored.Examples = append(restored.Examples, string(blocked))
		}
		if !step.More {
			return restored, nil
		}
		what = proto.CloneOf(what)
		what.Resume = step.Resume
	}
}
