package trash

import (
	"cmp"
	"context"
	"iter"
	"path"
	"slices"
	"time"

	"dfs/client/internal/byref"
	"dfs/rpc"
)

// Deletion is what one process has removed, or what it has replaced, as far as the caller sees it.
type Deletion struct {
	User string
	UID  uint32
	Time time.Time // when something was last added to it
	// Dir holds each deleted name at its original path.
	Dir string
	// Top is the original path that all of it lies under: what was removed, or the lowest directory above that.
	Top          string
	Files, Bytes uint64
	Replaced     bool // it holds old versions of files
	// Partial says that the caller sees only its own files in it, and cannot enter Dir.
	Partial bool
	// Entries is set if it was asked for, and if the deletion is partial.
	Entries []*rpc.DeletedEntry

	id      uint64
	under   string // the path that was asked for, without symbolic links
	removed int64  // when the last of it was
	vacant  bool   // it has only empty containers left
	isTop   bool   // Top was removed or replaced itself
}

// Deletions lists, newest first, the deletions in which the caller can see something at or under an original path.
func Deletions(ctx context.Context, calls byref.Calls, under string, entries bool) iter.Seq2[Deletion, error] {
	return occupied(list(ctx, calls, under, 0, entries))
}

// WithVacant is Deletions, with those that have only empty containers left.
func WithVacant(ctx context.Context, calls byref.Calls, under string) iter.Seq2[Deletion, error] {
	return list(ctx, calls, under, 0, false)
}

func occupied(deletions iter.Seq2[Deletion, error]) iter.Seq2[Deletion, error] {
	return func(yield func(Deletion, error) bool) {
		for deletion, err := range deletions {
			if !deletion.vacant && !yield(deletion, err) {
				return
			}
		}
	}
}

// list joins the parts of each deletion. An id other than 0 lists only that one.
func list(ctx context.Context, calls byref.Calls, under string, id uint64, entries bool) iter.Seq2[Deletion, error] {
	return func(yield func(Deletion, error) bool) {
		var last *rpc.Deletion
		var resolved string
		for reply, err := range calls.ForPath("list the trash of", cmp.Or(under, "/")).ListTrash(ctx, under, id, entries) {
			if err != nil {
				yield(Deletion{}, err)
				return
			}
			resolved = string(reply.Names[0])
			for _, part := range reply.Deletions {
				if part.Id == last.GetId() {
					last.Entries = append(last.Entries, part.Entries...)
					continue
				}
				if last != nil && !yield(describe(last, resolved), nil) {
					return
				}
				last = part
			}
		}
		if last != nil {
			yield(describe(last, resolved), nil)
		}
	}
}

func describe(found *rpc.Deletion, under string) Deletion {
	d := Deletion{
		User: path.Base(path.Dir(string(found.Dir))), UID: found.Uid, Time: time.Unix(0, found.Time), Dir: string(found.Dir),
		Replaced: found.Replaced, Partial: found.Partial, Entries: found.Entries, id: found.Id, under: under, vacant: found.Vacant,
	}
	if !found.Partial {
		d.Top, d.Files, d.Bytes = string(found.Top.Path), found.Amount.GetFiles(), found.Amount.GetBytes()
		d.removed, d.isTop = found.Top.Removed, !found.Top.Container
		return d
	}
	d.Top, d.isTop = string(found.Entries[0].Path), len(found.Entries) == 1
	for _, entry := range found.Entries {
		for !rpc.IsUnder(string(entry.Path), d.Top) {
			d.Top = path.Dir(d.Top)
		}
		d.Files, d.Bytes, d.removed = d.Files+1, d.Bytes+entry.Size, max(d.removed, entry.Removed)
	}
	return d
}

// Recent returns the newest deletions before a time, as client.RecentDeletions describes.
func Recent(ctx context.Context, calls byref.Calls, under string, replaced bool, before time.Time, limit int) (found []Deletion, next time.Time, err error) {
	keepNewest := func() {
		slices.SortFunc(found, func(a, b Deletion) int { return b.Time.Compare(a.Time) })
		found = found[:min(len(found), limit+1)]
	}
	for deletion, err := range Deletions(ctx, calls, under, false) {
		if err != nil {
			return nil, next, err
		}
		if deletion.Replaced == replaced && (before.IsZero() || deletion.Time.Before(before)) {
			found = append(found, deletion)
		}
		if len(found) > 2*limit {
			keepNewest()
		}
	}
	keepNewest()
	if len(found) > limit && limit > 0 {
		return found[:limit], found[limit-1].Time, nil
	}
	return found, next, nil
}

// Expired returns, for each directory and cause, what has left the trash early around a path.
func Expired(ctx context.Context, calls byref.Calls, under string) (sums []*rpc.ExpiredEarly, err error) {
	parts, err := calls.ForPath("list the trash of", cmp.Or(under, "/")).Expired(ctx, under)
	type cause struct {
		dir     string
		byQuota bool
	}
	seen := map[cause]*rpc.ExpiredEarly{}
	for _, part := range parts {
		if sum := seen[cause{string(part.Dir), part.ByQuota}]; sum != nil {
			sum.Amount.Add(part.Amount)
			sum.Time = max(sum.Time, part.Time)
		} else {
			seen[cause{string(part.Dir), part.ByQuota}] = part
			sums = append(sums, part)
		}
	}
	return sums, err
}
