package trash

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"path"
	"slices"
	"syscall"
	"time"

	"dfs/client/internal/byref"
	"dfs/rpc"
)

// Deletion is what one process has deleted, as the trash keeps it.
type Deletion struct {
	User string
	UID  uint32
	Time time.Time // when something was last added to it
	// Dir holds each deleted name at its original path.
	Dir string
	// Top is the longest original path that all of it lies under.
	Top          string
	Files, Bytes uint64
}

// Deletions lists, by user and then oldest first, the deletions that the caller
// may see and that hold something at or under an original path.
func Deletions(ctx context.Context, calls byref.Calls, under string) iter.Seq2[Deletion, error] {
	return func(yield func(Deletion, error) bool) {
		for deletion, err := range unmeasured(ctx, calls, under) {
			if err == nil {
				err = measure(ctx, calls, &deletion)
			}
			if !outOfReach(err) && (!yield(deletion, err) || err != nil) {
				return
			}
		}
	}
}

// unmeasured lists every deletion that the caller may see, without looking inside it.
func unmeasured(ctx context.Context, calls byref.Calls, under string) iter.Seq2[Deletion, error] {
	return func(yield func(Deletion, error) bool) {
		for folder, err := range entries(ctx, calls, rpc.TrashRoot) {
			if err != nil {
				yield(Deletion{}, err)
				return
			}
			user := string(folder.Name)
			for entry, err := range entries(ctx, calls, path.Join(rpc.TrashRoot, user)) {
				deletion := Deletion{User: user, UID: folder.Attr.Uid, Top: path.Join("/", under)}
				if err == nil {
					deletion.Time, deletion.Dir = time.Unix(0, entry.Attr.Mtime), path.Join(rpc.TrashRoot, user, string(entry.Name))
				}
				if !yield(deletion, err) || err != nil {
					return
				}
			}
		}
	}
}

// outOfReach recognises the error for a path that has just expired, never existed, or is another user's.
func outOfReach(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) ||
		errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ESTALE)
}

// entries lists a directory. If that is out of reach, it yields nothing.
func entries(ctx context.Context, calls byref.Calls, dir string) iter.Seq2[*rpc.Entry, error] {
	return func(yield func(*rpc.Entry, error) bool) {
		for entry, err := range calls.ForPath("readdir", dir).Entries(ctx, byref.Path(dir), "") {
			if outOfReach(err) || !yield(entry, err) {
				return
			}
		}
	}
}

// measure counts what a deletion holds under its Top, and moves Top down as far as it can go.
func measure(ctx context.Context, calls byref.Calls, deletion *Deletion) error {
	attr, usage, err := calls.ForPath("usage", deletion.Dir).Usage(ctx, byref.NoFollow(path.Join(deletion.Dir, deletion.Top)))
	if err != nil {
		return err
	}
	deletion.Files, deletion.Bytes = usage.GetFiles(), usage.GetBytes()
	for attr.Mode&syscall.S_IFMT == syscall.S_IFDIR && attr.Children == 1 {
		dir := path.Join(deletion.Dir, deletion.Top)
		attr = &rpc.Attr{}
		for only, err := range entries(ctx, calls, dir) {
			if err != nil {
				return err
			}
			deletion.Top, attr = path.Join(deletion.Top, string(only.Name)), only.Attr
			break
		}
	}
	return nil
}

// maxSearched bounds the deletions that one call of Recent looks into.
const maxSearched = 5000

// Recent returns the newest deletions before a time, as client.RecentDeletions describes.
func Recent(ctx context.Context, calls byref.Calls, under string, before time.Time, limit int) (found []Deletion, next time.Time, err error) {
	var candidates []Deletion
	keepNewest := func() {
		slices.SortFunc(candidates, func(a, b Deletion) int { return b.Time.Compare(a.Time) })
		candidates = candidates[:min(len(candidates), maxSearched+1)]
	}
	for deletion, err := range unmeasured(ctx, calls, under) {
		if err != nil {
			return nil, next, err
		}
		if before.IsZero() || deletion.Time.Before(before) {
			candidates = append(candidates, deletion)
		}
		if len(candidates) == 2*maxSearched {
			keepNewest()
		}
	}
	keepNewest()
	for i, deletion := range candidates {
		if i > 0 && (len(found) >= limit || i == maxSearched) {
			return found, candidates[i-1].Time, nil
		}
		if err := measure(ctx, calls, &deletion); err == nil {
			found = append(found, deletion)
		} else if !outOfReach(err) {
			return nil, next, err
		}
	}
	return found, next, nil
}
