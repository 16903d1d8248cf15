package namespace

import (
	"slices"
	"time"

	"dfs/rpc"
)

func init() { handle((*txn).listExpired) }

// expiryNote says why files expired early, and whose they were. The expiredEarly table counts
// such files by the hour, and keeps each count for as long as the trash would have kept the files.
type expiryNote struct {
	dir            uint64 // see rpc.ExpiredEarly
	byQuota        bool
	deleter, owner uint32
}

func (n *expiryNote) code(c *codec) {
	c.flags(&n.byQuota)
	number(c, &n.dir)
	number(c, &n.deleter)
	number(c, &n.owner)
}

type expiryCount struct {
	files, bytes uint64
	latest       int64
}

func (e *expiryCount) code(c *codec) {
	number(c, &e.files)
	number(c, &e.bytes)
	c.time(&e.latest)
}

func (t *trash) noteExpiry(note expiryNote, file *inode) {
	note.owner = file.UID
	hourEnds := (t.expiryTime(t.now)/int64(time.Hour) + 1) * int64(time.Hour)
	k := append(newKey().time(hourEnds), t.encode(&note)...)
	var count expiryCount
	t.getRow(expiredEarly, k, &count)
	t.setRow(expiredEarly, k, &expiryCount{count.files + 1, count.bytes + file.size, t.now})
}

// dueNote returns the key of a count that has been kept for long enough.
func (s *State) dueNote(now int64) (k key, ok bool) {
	if k, _, ok = s.first(expiredEarly, nil); !ok {
		return nil, false
	}
	hourEnds, _ := k.cutTime()
	return k, s.hasExpired(hourEnds, now)
}

func (t *txn) listExpired(request *rpc.ListExpired) *rpc.Error {
	path, from, err := t.beginTrashRequest(request.GetPath(), request.GetResume())
	if err != nil {
		return err
	}
	var start key
	if len(from.names) > 0 {
		start = key(from.names[0])
	}
	for k, row := range t.underFrom(expiredEarly, nil, start) {
		if !t.spend() {
			t.replyMore(cursor{names: []string{string(k)}})
			break
		}
		var note expiryNote
		var count expiryCount
		_, rest := k.cutTime()
		t.decode(rest, &note)
		t.decode(row, &count)
		if !t.caller.admin && note.deleter != t.caller.UID && note.owner != t.caller.UID {
			continue
		}
		found := &rpc.ExpiredEarly{ByQuota: note.byQuota, Amount: &rpc.Amount{Files: count.files, Bytes: count.bytes}, Time: count.latest}
		if dir := t.inodes.get(note.dir); dir != nil && t.tree.isLive(dir) {
			names := t.tree.namesTo(dir)
			if shorter := min(len(names), len(path)); !slices.Equal(names[:shorter], path[:shorter]) {
				continue
			}
			if _, allowed := t.paths.checkReachable(dir); allowed {
				found.Dir = joinPath(names)
				t.budget -= len(found.Dir) / 256
			}
		}
		if found.Dir != nil || !t.caller.isConfined() {
			t.reply.Expired = append(t.reply.Expired, found)
		}
	}
	return nil
}
