package trash

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/client/internal/byref"
	"dfs/rpc"
)

// Options says what a restore brings back. Without Since and AsOf, that is the path's latest deletion.
type Options struct {
	Since time.Time // all that was deleted since then
	AsOf  time.Time // what existed then, and is gone now
	To    string    // where the path goes, if not back
	// DryRun, unless it is nil, is told each path that would be restored, and nothing changes.
	// A dry run finds the places that are taken, but checks neither permissions nor quotas.
	DryRun func(name string)
}

// Restored is the outcome of a restore.
type Restored struct {
	Count uint64 // of the names that were put back
	// Top is the path that was restored, or the lowest one above all that was.
	Top string
	// Blocked counts the paths that were refused, and so stay in the trash. Examples has the first few.
	Blocked  int
	Examples []Refusal
	// Others counts the removed files under the path that the restore of the latest deletion did not cover.
	Others uint64
}

// Refusal says why an original path stays in the trash.
type Refusal struct {
	Path  string
	Cause error
}

const maxExamples = 20

// errUnknownCause stands for the causes that a cluster at feature level 1 does not report.
var errUnknownCause = errors.New("its place is taken, closed to you, or over a quota")

// restore is one call of Restore.
type restore struct {
	calls byref.Calls
	Options
	Restored
	planned map[string]bool // in a dry run: whether each path that would be restored is a directory
}

// Restore puts back what was deleted at and under a path.
func Restore(ctx context.Context, calls byref.Calls, name string, options Options) (Restored, error) {
	r := &restore{calls: calls, Options: options, planned: map[string]bool{}}
	plain := r.Since.IsZero() && r.AsOf.IsZero()
	deletions, err := r.find(ctx, name, 0, !plain)
	if err == nil && r.To != "" {
		_, err = calls.ForPath("restore into", path.Dir(r.To)).Stat(ctx, byref.Path(path.Dir(r.To)))
	}
	switch {
	case err != nil:
	case plain:
		chosen := latest(deletions)
		for _, other := range deletions {
			if other.id != chosen.id && !other.Replaced {
				r.Others += other.Files
			}
		}
		err = r.whole(ctx, chosen)
	case !r.Since.IsZero() && !r.AsOf.IsZero():
		err = rpc.Errorf(rpc.Code_INVALID, "a restore is either since a time or as of a time")
	case r.AsOf.IsZero():
		err = r.selected(ctx, deletions, removedSince(r.Since.UnixNano()))
	default:
		err = r.selected(ctx, deletions, existingAt(r.AsOf.UnixNano(), deletions))
	}
	return r.Restored, err
}

// RestoreFrom puts back just what lies at a path in the trash.
func RestoreFrom(ctx context.Context, calls byref.Calls, name string) (Restored, error) {
	dir, original, ok := SplitPath(name)
	if !ok {
		return Restored{}, rpc.Errorf(rpc.Code_INVALID, "%q is not within a deletion, as in %s/USER/DELETION/PATH", name, rpc.TrashRoot)
	}
	r := &restore{calls: calls}
	deletions, err := r.find(ctx, original, 0, false)
	if err != nil {
		return Restored{}, err
	}
	i := slices.IndexFunc(deletions, func(d Deletion) bool { return d.Dir == dir })
	if i < 0 {
		return Restored{}, errNothingAt(name)
	}
	err = r.whole(ctx, deletions[i])
	return r.Restored, err
}

func errNothingAt(name string) error {
	return &fs.PathError{Op: "restore", Path: name, Err: rpc.Errorf(rpc.Code_NOT_FOUND, "the trash holds nothing from there")}
}

// find returns the deletions that have a path, newest first. It fails if there is none.
func (r *restore) find(ctx context.Context, name string, id uint64, entries bool) (found []Deletion, err error) {
	for deletion, err := range occupied(list(ctx, r.calls, name, id, entries)) {
		if err != nil {
			return nil, err
		}
		found = append(found, deletion)
	}
	if len(found) == 0 || name == "" {
		return nil, errNothingAt(name)
	}
	return found, nil
}

// whole restores all that the caller sees of a deletion.
func (r *restore) whole(ctx context.Context, d Deletion) error {
	if !d.Partial && r.DryRun == nil {
		err := r.move(ctx, step{from: &d, name: d.under})
		r.Top = r.destination(d, d.Top)
		return err
	}
	listed, err := r.find(ctx, d.under, d.id, true)
	if err != nil {
		return err
	}
	return r.selected(ctx, listed, everything)
}

func (r *restore) selected(ctx context.Context, deletions []Deletion, selected selection) error {
	var steps []step
	switch {
	case r.DryRun != nil:
		for _, d := range deletions {
			if err := r.plan(ctx, d, selected); err != nil {
				return err
			}
		}
	case r.AsOf.IsZero():
		steps = newestFirst(deletions, selected, nil)
	default:
		steps = directoriesFirst(deletions, selected)
	}
	for _, s := range steps {
		err := r.move(ctx, s)
		// At feature level 1, a directory comes back only with one of its entries.
		if err != nil && !isEmptyContainer(*s.from, s.name, err) && (!s.withoutEntries || !errors.Is(err, errors.ErrUnsupported)) {
			return err
		}
	}
	return nil
}

// isEmptyContainer recognises the error for a path that only ever led to other entries.
func isEmptyContainer(d Deletion, name string, err error) bool {
	return errors.Is(err, fs.ErrNotExist) && !slices.ContainsFunc(d.Entries, func(entry *rpc.DeletedEntry) bool {
		return !entry.Container && rpc.IsUnder(string(entry.Path), name)
	})
}

func (r *restore) destination(d Deletion, name string) string {
	if r.To == "" {
		return name
	}
	return path.Join(r.To, strings.TrimPrefix(name, d.under))
}

// move restores a path of a deletion. It repeats the request until the namenode has done all of its work.
func (r *restore) move(ctx context.Context, s step) error {
	d, name := *s.from, s.name
	what := &rpc.RestoreTrash{Path: []byte(name), Deletion: d.id, WithoutEntries: s.withoutEntries}
	if r.To != "" {
		what.To = []byte(r.destination(d, name))
	}
	for {
		part, err := r.calls.ForPath("restore", name).RestoreTrash(ctx, what)
		if errors.Is(err, syscall.ENOTDIR) || errors.Is(err, fs.ErrPermission) { // on the way to its place
			r.refused(name, errors.Unwrap(err))
			return nil
		} else if err != nil {
			return err
		}
		r.restored(r.destination(d, name), part.Count)
		for i, blocked := range part.Blocked {
			if i < len(part.Refusals) {
				r.refused(string(blocked), part.Refusals[i])
			} else {
				r.refused(string(blocked), errUnknownCause)
			}
		}
		if !part.More {
			return nil
		}
		what = proto.CloneOf(what)
		what.Resume = part.Resume
	}
}

func (r *restore) restored(name string, count uint64) {
	if r.Count == 0 {
		r.Top = name
	}
	r.Count += count
	for count > 0 && !rpc.IsUnder(name, r.Top) && r.Top != path.Dir(r.Top) {
		r.Top = path.Dir(r.Top)
	}
}

func (r *restore) refused(name string, cause error) {
	if !r.AsOf.IsZero() && r.To == "" && errors.Is(cause, fs.ErrExist) {
		return // it is not gone
	}
	r.Blocked++
	if len(r.Examples) < maxExamples {
		r.Examples = append(r.Examples, Refusal{name, cause})
	}
}

// plan is the dry run of a deletion's selected entries.
func (r *restore) plan(ctx context.Context, d Deletion, selected selection) error {
	for _, entry := range d.Entries {
		if entry.Container || !selected(entry) {
			continue
		}
		to := r.destination(d, string(entry.Path))
		isDir, taken := r.planned[to]
		if !taken && !r.planned[path.Dir(to)] {
			attr, err := r.calls.Stat(ctx, byref.NoFollow(to))
			if errors.Is(err, syscall.ENOTDIR) || errors.Is(err, fs.ErrPermission) {
				r.refused(string(entry.Path), err)
				continue
			} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			isDir, taken = attr.GetMode()&syscall.S_IFMT == syscall.S_IFDIR, err == nil
		}
		if !taken {
			r.planned[to] = entry.Directory
			r.restored(to, 1)
			r.DryRun(to)
		} else if !isDir || !entry.Directory {
			r.refused(string(entry.Path), rpc.Errorf(rpc.Code_EXISTS, "%q already exists", path.Base(to)))
		}
	}
	return nil
}
