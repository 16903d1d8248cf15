package namespace

import (
	"crypto/sha256"
	"slices"
	"time"
)

// Of one user's replaced versions of one path, the trash keeps the latest keptVersions, the first
// of each hour, and every file that was older than settledAge when it was renamed to that path.
// Forgetting a series only keeps more.
const (
	keptVersions = 10
	settledAge   = int64(time.Minute)
)

// series is a row of the versions table: the latest versions of one path that one user has replaced.
type series struct {
	hour     int64 // in which the last was replaced, by the clock
	queued   int64 // its time in versionsDue
	versions []version
}

type version struct {
	trashed
	stays bool // until its deletion expires
}

func (s *series) code(c *codec) {
	c.delta(&s.hour, 0)
	c.time(&s.queued)
	list(c, &s.versions)
	for i := range s.versions {
		c.flags(&s.versions[i].stays)
		s.versions[i].code(c)
	}
}

// grownSeries is a series that has more than keptVersions, and the live directory of its path.
type grownSeries struct {
	key key
	dir uint64
}

// seriesKey includes the directory's id, because another directory that is renamed to the path brings unrelated files.
func seriesKey(uid uint32, path []*inode, live uint64, name string) key {
	k := idKey(uint64(uid)).id(live)
	for _, dir := range path {
		k = k.text(dir.name).text("/")
	}
	sum := sha256.Sum256(k.text(name))
	return sum[:16]
}

// noteNewName is told that a file which already existed has been given a live name.
func (e *env) noteNewName(n *inode) {
	if e.level >= 2 && !n.isDir() && e.now-n.birth > settledAge {
		n.movedWhenOld = true
	}
}

// addVersion records a file that was replaced in the last directory of a path.
func (t *trash) addVersion(path []*inode, live uint64, entry trashed, file *inode) {
	k, hour := seriesKey(t.caller.UID, path, live, entry.name), t.now/int64(time.Hour)
	var s series
	if t.getRow(versions, k, &s) {
		t.tables[versionsDue].Delete(append(newKey().time(s.queued), k...))
	}
	s.versions = append(s.versions, version{entry, file.movedWhenOld || len(s.versions) == 0 || hour != s.hour})
	s.hour, s.queued = hour, t.expiryTime(t.now)
	if len(s.versions) > keptVersions {
		t.grown = append(t.grown, grownSeries{k, live})
	}
	t.setRow(versions, k, &s)
	t.tables[versionsDue].Set(append(newKey().time(s.queued), k...), nil)
}

// thinGrown expires the versions that this edit has pushed out of the latest, unless they stay. It
// runs after the request, which may be moving one of them out of the trash.
func (t *trash) thinGrown() {
	for _, grown := range t.grown {
		var s series
		t.getRow(versions, grown.key, &s)
		s.versions = slices.DeleteFunc(s.versions, func(v version) bool { return !t.stillHolds(v) })
		for ; len(s.versions) > keptVersions; s.versions = s.versions[1:] {
			t.thin(s.versions[0], grown.dir)
		}
		t.setRow(versions, grown.key, &s)
	}
	t.grown = nil
}

// stillHolds says that a version is still in the deletion that it was put in.
func (t *trash) stillHolds(v version) bool {
	p := t.find(v.trashed)
	deletion := t.tree.deletionAbove(p.dir)
	return deletion != nil && t.deletions.dir(deletion.id) != nil && t.deletions.row(deletion.id).why == replaced
}

func (t *trash) thin(v version, live uint64) {
	if v.stays {
		return
	}
	p := t.find(v.trashed)
	for _, above := range t.tree.sharesAbove(p.dir) {
		t.tables[trashOrder].Delete(orderKey(above.trash.share, replaced, v.serial))
	}
	t.expireEarly(p, expiryNote{dir: live, deleter: t.caller.UID})
}

// dueSeries returns the key in versionsDue of a series whose last version has expired.
func (s *State) dueSeries(now int64) (k key, ok bool) {
	if k, _, ok = s.first(versionsDue, nil); !ok {
		return nil, false
	}
	queued, _ := k.cutTime()
	return k, s.hasExpired(queued, now)
}

func (t *trash) forgetSeries(due key) {
	_, k := due.cutTime()
	t.tables[versions].Delete(k)
	t.tables[versionsDue].Delete(due)
}
