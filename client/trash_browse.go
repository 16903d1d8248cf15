package client

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"dfs/rpc"
)

// maxSearched bounds the deletions that one call of RecentDeletions looks into.
const maxSearched = 5000

// RecentDeletions is a page of Deletions: the newest of those before a time, which
// may be zero. Unless next is zero there may be more, before next. A page may be
// short, or even empty, without being the last.
func (c *Client) RecentDeletions(ctx context.Context, under string, before time.Time, limit int) (found []Deletion, next time.Time, err error) {
	var candidates []Deletion
	keepNewest := func() {
		slices.SortFunc(candidates, func(a, b Deletion) int { return b.Time.Compare(a.Time) })
		candidates = candidates[:min(len(candidates), maxSearched+1)]
	}
	for deletion, err := range c.unmeasured(ctx, under) {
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
		if err := c.measure(ctx, &deletion); err == nil {
			found = append(found, deletion)
		} else if !outOfReach(err) {
			return nil, next, err
		}
	}
	return found, next, nil
}

// SplitTrashPath returns the deletion that a path lies in, and where that file was.
func SplitTrashPath(name string) (deletion, original string, ok bool) {
	rest, ok := strings.CutPrefix(path.Clean("/"+name), TrashRoot+"/")
	parts := strings.SplitN(rest, "/", 3)
	if !ok || len(parts) < 2 {
		return "", "", false
	}
	return path.Join(TrashRoot, parts[0], parts[1]), "/" + path.Join(parts[2:]...), true
}

// RestoreFromTrash puts back just what lies at a path in the trash, whatever has
// been deleted from the same place since. It overwrites nothing.
func (c *Client) RestoreFromTrash(ctx context.Context, name string) (Restored, error) {
	deletion, original, ok := SplitTrashPath(name)
	if !ok {
		return Restored{}, rpc.Errorf(rpc.Code_INVALID, "%q is not within a deletion, as in %s/USER/DELETION/PATH", name, TrashRoot)
	}
	info, err := c.Lstat(ctx, deletion)
	if err != nil {
		return Restored{}, err
	}
	return c.restoreTrash(ctx, &rpc.RestoreTrash{Path: []byte(original), Deletion: info.Attr.Inode})
}
