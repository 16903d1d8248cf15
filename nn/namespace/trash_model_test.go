package namespace

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"testing"
	"time"

	"dfs/rpc"
)

// trashed returns the deletions in which the user sees something under a path, with their entries. One may come in parts.
func (u *user) trashed(under string) (found []*rpc.Deletion) {
	u.Helper()
	for reply := (&rpc.Reply{More: true}); reply.More; {
		reply = u.ok(&rpc.ListTrash{Path: []byte(under), Entries: true, Resume: reply.Value})
		found = append(found, reply.Deletions...)
	}
	return slices.DeleteFunc(found, (*rpc.Deletion).GetVacant)
}

func (u *user) emptyTrash(deletion uint64, under string) (destroyed, spared uint64) {
	u.Helper()
	for reply := (&rpc.Reply{More: true}); reply.More; {
		reply = u.ok(&rpc.EmptyTrash{Path: []byte(under), Deletion: deletion, Resume: reply.Value})
		destroyed, spared = destroyed+reply.Amount.Files, spared+reply.Count
	}
	return destroyed, spared
}

func (u *user) quotas() map[string]*rpc.Quota {
	u.Helper()
	found := map[string]*rpc.Quota{}
	for reply := (&rpc.Reply{More: true}); reply.More; {
		reply = u.ok(&rpc.ListQuotas{Resume: reply.Value})
		for _, q := range reply.Quotas {
			found[string(q.Dir)] = q
		}
	}
	return found
}

// modelFile is a file of trashModel. Its size identifies it.
type modelFile struct {
	path           string
	size           uint64
	owner, deleter uint32
	movedWhenOld   bool
	replaced       bool
	firstOfHour    bool
}

func (f modelFile) String() string {
	return fmt.Sprint(f.path, " ", f.size, " ", f.deleter, " ", f.replaced)
}

// trashModel is the manual's rules for early expiry, on a list of files.
type trashModel struct {
	*user   // root
	random  *rand.Rand
	users   []*user
	live    map[string]modelFile
	trash   []modelFile     // oldest first
	hours   map[string]bool // the user, path and hour of each replacement
	expired uint64
	made    uint64
}

var modelQuotas = []struct {
	dir     string
	limit   uint64
	xattr   string
	measure func(modelFile) uint64
}{
	{"/q", 400_000, rpc.QuotaBytesXattr, func(f modelFile) uint64 { return f.size }},
	{"/q/in", 14, rpc.QuotaFilesXattr, func(modelFile) uint64 { return 1 }},
}

func TestEarlyExpiryFollowsTheRules(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			root, alice, bob := household(t)
			m := &trashModel{
				user: root, random: rand.New(rand.NewPCG(seed, 17)), users: []*user{alice, alice, alice, bob, root.login(1002)},
				live: map[string]modelFile{}, hours: map[string]bool{},
			}
			root.ok(mkdir("/q/in", 0o777))
			root.ok(mkdir("/free", 0o777))
			for _, q := range modelQuotas {
				root.ok(setXattr(q.dir, q.xattr, fmt.Sprint(q.limit)))
			}
			if seed%2 == 1 {
				root.workLimit = 8
			}
			for range 400 {
				m.step()
				m.finishMaintenance()
				m.check()
			}
			equal(t, "something has expired early", m.expired > 0, true)
			checkRecords(t, m.State)
			root.workLimit = standardWorkLimit
			root.checkEmpty()
		})
	}
}

func (m *trashModel) step() {
	u := m.users[m.random.IntN(len(m.users))]
	u.caller.Process = m.random.Uint64N(3)
	name := []string{"/q/a", "/q/a", "/q/b", "/q/in/a", "/q/in/a", "/q/in/b", "/q/in/tree/a", "/q/in/tree/b", "/free/a", "/free/a"}[m.random.IntN(10)]
	old, exists := m.live[name]
	switch choice := m.random.IntN(100); {
	case choice < 3:
		m.pass(time.Duration(m.random.IntN(50)) * time.Minute)
	case choice < 4:
		m.restart()
	case choice < 9:
		m.takeOut(u)
	case !exists || choice < 60:
		m.renameOnto(u, name)
	case choice < 75 && old.owner == u.caller.Uid:
		u.ok(&rpc.Clear{Ref: at(name)})
		m.discard(u, old, true)
		old.size, old.movedWhenOld = m.newSize(), false
		u.grow(name, old.size)
		m.live[name] = old
	case path.Dir(name) == "/q/in/tree" && choice < 90:
		u.ok(rmTree("/q/in/tree"))
		for _, name := range slices.Sorted(maps.Keys(m.live)) {
			if path.Dir(name) == "/q/in/tree" {
				m.discard(u, m.live[name], false)
			}
		}
	default:
		u.ok(rm(name))
		m.discard(u, old, false)
	}
	m.trim()
}

func (m *trashModel) newSize() uint64 {
	m.made++
	return 1000*m.random.Uint64N(20) + m.made
}

func (m *trashModel) renameOnto(u *user, name string) {
	f := modelFile{path: name, size: m.newSize(), owner: u.caller.Uid, movedWhenOld: m.random.IntN(10) == 0}
	u.ok(mkdir(path.Dir(name), 0o777))
	u.write("/new", f.size)
	if f.movedWhenOld {
		m.pass(61 * time.Second)
	} else if m.random.IntN(10) == 0 {
		m.pass(59 * time.Second)
	}
	u.ok(mv("/new", name))
	if old, exists := m.live[name]; exists {
		m.discard(u, old, true)
	}
	m.live[name] = f
}

// discard puts a file in the trash, and thins its versions.
func (m *trashModel) discard(u *user, f modelFile, replaced bool) {
	delete(m.live, f.path)
	f.deleter, f.replaced = u.caller.Uid, replaced
	if replaced {
		hour := fmt.Sprint(f.deleter, f.path, m.now/int64(time.Hour))
		f.firstOfHour, m.hours[hour] = !m.hours[hour], true
	}
	m.trash = append(m.trash, f)
	later := 0
	for i := len(m.trash) - 1; i >= 0 && replaced; i-- {
		if v := m.trash[i]; v.replaced && v.path == f.path && v.deleter == f.deleter {
			later++
			if later > 10 && !v.firstOfHour && !v.movedWhenOld {
				m.expire(i)
			}
		}
	}
}

func (m *trashModel) expire(i int) {
	m.trash = slices.Delete(m.trash, i, i+1)
	m.expired++
}

func (m *trashModel) trim() {
	for _, q := range modelQuotas {
		for {
			held, total := map[uint32]uint64{}, uint64(0)
			for _, f := range m.trash {
				if rpc.IsUnder(f.path, q.dir) {
					held[f.deleter] += q.measure(f)
					total += q.measure(f)
				}
			}
			if total <= q.limit {
				break
			}
			most := slices.MaxFunc(slices.Sorted(maps.Keys(held)), func(a, b uint32) int { return int(held[a]) - int(held[b]) })
			theirs := func(f modelFile) bool { return f.deleter == most && rpc.IsUnder(f.path, q.dir) }
			i := slices.IndexFunc(m.trash, func(f modelFile) bool { return theirs(f) && f.replaced })
			if i < 0 {
				i = slices.IndexFunc(m.trash, theirs)
			}
			m.expire(i)
		}
	}
}

// takeOut has a user destroy a file in the trash, or restore it elsewhere. Only the owner may do both.
func (m *trashModel) takeOut(u *user) {
	if len(m.trash) == 0 {
		return
	}
	i := m.random.IntN(len(m.trash))
	f, owns := m.trash[i], m.trash[i].owner == u.caller.Uid
	var deletion uint64
	for _, d := range m.trashed(f.path) {
		if slices.ContainsFunc(d.Entries, func(e *rpc.DeletedEntry) bool { return e.Size == f.size }) {
			deletion = d.Id
		}
	}
	if m.random.IntN(2) == 0 {
		u.emptyTrash(deletion, f.path)
		if !owns {
			return
		}
	} else {
		reply := &rpc.Reply{More: true}
		for reply.More {
			reply = u.do(&rpc.RestoreTrash{Path: []byte(f.path), Deletion: deletion, To: []byte("/back"), Resume: reply.Value})
		}
		equal(m, "whether the restore works", reply.Error == nil, owns || f.deleter == u.caller.Uid)
		if reply.Error != nil {
			return
		}
		equal(m, "the restored file", m.attr("/back").Size, f.size)
		m.ok(destroy("/back"))
	}
	m.trash = slices.Delete(m.trash, i, i+1)
}

func (m *trashModel) check() {
	for _, u := range []*user{m.user, m.users[m.random.IntN(len(m.users))]} {
		var got, want []string
		for _, d := range u.trashed("/") {
			for _, e := range d.Entries {
				if !e.Directory {
					got = append(got, modelFile{path: string(e.Path), size: e.Size, deleter: d.Uid, replaced: d.Replaced}.String())
				}
			}
		}
		for _, f := range m.trash {
			if uid := u.caller.Uid; uid == 0 || uid == f.owner || uid == f.deleter {
				want = append(want, f.String())
			}
		}
		slices.Sort(got)
		slices.Sort(want)
		if !slices.Equal(got, want) {
			m.Fatalf("uid %d sees\n%q\nand should see\n%q", u.caller.Uid, got, want)
		}
	}
	var reported uint64
	for reply := (&rpc.Reply{More: true}); reply.More; {
		reply = m.ok(&rpc.ListExpired{Resume: reply.Value})
		for _, early := range reply.Expired {
			reported += early.Amount.Files
		}
	}
	equal(m, "files reported as expired early", reported, m.expired)
}
