package dircache

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

var seeds = flag.Uint64("seeds", 24, "how many random histories are run")

// Clients change and read a small tree, while their messages are delayed and their streams break. Once anyone has
// seen an edit, through any query or as its author, no cache and no later reply may show anything from before it.
func TestRandomHistoriesShowNothingStale(t *testing.T) {
	hits := 0
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { hits += runHistory(t, seed) })
		})
	}
	if hits < 1000*int(*seeds) {
		t.Errorf("the caches gave only %d answers", hits)
	}
}

var (
	paths   = []string{"/", "/a", "/b", "/a/a", "/a/b", "/b/a", "/b/b", "/a/a/a", "/a/a/b", "/b/a/a"}
	callers = []*rpc.Caller{root, {Uid: 1, Gid: 1}}
)

// probe is a query whose true answer is followed through the history.
type probe struct {
	request *rpc.Request
	answers []answer // each differs from the one before
	shown   int      // no older one may be seen any more
}

type answer struct {
	since uint64 // the edit's index
	reply *rpc.Reply
}

type history struct {
	*world
	*rand.Rand
	peers  []*peer
	probes []*probe
	hits   int
}

func runHistory(t *testing.T, seed uint64) (hits int) {
	h := &history{world: newWorld(t), Rand: rand.New(rand.NewPCG(seed, 7))}
	h.peers = []*peer{h.connect(1 << 20), h.connect(1 << 20), h.connect(2500)} // the last keeps evicting
	for _, caller := range callers {
		for _, path := range paths {
			h.addProbes(as(caller, stat(path)), as(caller, open(path)), as(caller, ls(path)))
		}
		for inode := range uint64(12) {
			h.addProbes(as(caller, statOf(&rpc.Ref{Inode: 3 + inode})))
		}
	}
	h.applied = h.recordAnswers
	h.recordAnswers()
	for range 1500 {
		h.step()
	}
	for _, p := range h.peers {
		p.checkAccounts()
	}
	return h.hits
}

func (h *history) addProbes(requests ...*rpc.Request) {
	for _, request := range requests {
		h.probes = append(h.probes, &probe{request: request})
	}
}

// essence is a reply without what the server adds, and without the words of its error.
func essence(reply *rpc.Reply) *rpc.Reply {
	if reply.Error != nil {
		return &rpc.Reply{Error: &rpc.Error{Code: reply.Error.Code}}
	}
	kept := &rpc.Reply{Attr: reply.Attr, Entries: reply.Entries, More: reply.More}
	if extents := reply.Layout.GetExtents(); len(extents) > 0 {
		kept.Layout = &rpc.Layout{Extents: extents}
	}
	return kept
}

func (h *history) recordAnswers() {
	for _, p := range h.probes {
		if now := essence(h.state.Query(p.request)); len(p.answers) == 0 || !proto.Equal(now, p.answers[len(p.answers)-1].reply) {
			p.answers = append(p.answers, answer{h.state.Index(), now})
		}
	}
}

// show notes that someone knows of an edit.
func (h *history) show(index uint64) {
	for _, p := range h.probes {
		for i := p.shown + 1; i < len(p.answers); i++ {
			if p.answers[i].since == index {
				p.shown = i
			}
		}
	}
}

// observe checks an answer to a query that began when the probe had shown so much.
func (h *history) observe(p *probe, shown int, reply *rpc.Reply) {
	got := essence(reply)
	for i := shown; i < len(p.answers); i++ {
		if proto.Equal(got, p.answers[i].reply) {
			if i > p.shown {
				h.show(p.answers[i].since)
			}
			return
		}
	}
	h.t.Fatalf("%v gave\n%v\nafter edit %d had shown\n%v", p.request, got, p.answers[shown].since, p.answers[shown].reply)
}

func (h *history) step() {
	p := h.peers[h.IntN(len(h.peers))]
	switch n := h.IntN(100); {
	case n < 8:
		h.change(p)
	case n < 28:
		probe := h.probes[h.IntN(len(h.probes))]
		x, shown := p.send(proto.CloneOf(probe.request)), probe.shown
		x.onDone = func() { h.observe(probe, shown, x.reply) }
	case n < 43:
		p.serveOne()
	case n < 55:
		p.flush()
		p.receiveOne()
	case n < 72:
		p.pump()
	case n < 78:
		p.renew()
	case n < 83:
		h.pass(time.Duration(h.IntN(120)) * time.Millisecond)
	case n == 83 && h.IntN(4) == 0:
		h.disturb(p)
	default:
		h.readCache(p)
	}
}

func (h *history) readCache(p *peer) {
	for _, probe := range h.probes {
		if reply := p.cached(probe.request); reply != nil {
			h.hits++
			h.observe(probe, probe.shown, reply)
		}
	}
}

func (h *history) disturb(p *peer) {
	switch h.IntN(4) {
	case 0:
		p.reconnect()
	case 1:
		h.pass(40 * time.Second) // which ends bans and pauses
	case 2:
		wait := h.chore(setReplication(1 + h.Int64N(5)))
		index := h.state.Index()
		h.after(wait, func() { h.show(index) })
	case 3:
		h.chore(&rpc.Edit{Op: &rpc.Edit_Maintenance{Maintenance: &rpc.Maintenance{}}})
	}
}

func (h *history) change(p *peer) {
	path, other := paths[1+h.IntN(len(paths)-1)], paths[1+h.IntN(len(paths)-1)]
	destroy, swap, parents := rm(path), mv(path, other), touch(path)
	destroy.GetRemove().SkipTrash, swap.GetRename().Exchange, parents.GetCreate().Parents = true, true, true
	restore := &rpc.Request{Caller: root, Op: &rpc.Request_RestoreTrash{RestoreTrash: &rpc.RestoreTrash{Path: []byte(path)}}}
	link := create(path, syscall.S_IFLNK|0o777)
	link.GetCreate().Target = []byte("../b")
	leased := lease(h.state.Query(stat(path)).Attr.GetInode())
	choices := []*rpc.Request{
		mkdir(path), mkdir(path), touch(path), parents, link, rm(path), destroy, mv(path, other), swap, ln(path, other), ln(path, other),
		chmod(path, []uint32{0o755, 0o755, 0o700, 0o711}[h.IntN(4)]), restore, leased, leased,
	}
	h.changeThen(p, choices[h.IntN(len(choices))], func(reply *rpc.Reply) {
		if reply.Grant == nil {
			return
		}
		h.changeThen(p, appendTo(reply, h.IntN(2) == 0), func(*rpc.Reply) {
			h.changeThen(p, release(reply.Attr.Inode), func(*rpc.Reply) {})
		})
	})
}

func (h *history) changeThen(p *peer, request *rpc.Request, then func(*rpc.Reply)) {
	x := p.send(request)
	x.onDone = func() {
		h.show(x.index)
		then(x.reply)
	}
}

// checkAccounts checks that a cache is within its limit, and has counted exactly what it holds.
func (p *peer) checkAccounts() {
	s := p.cache.store
	if s.bytes > s.limit {
		p.t.Errorf("the cache has %d bytes, over its limit of %d", s.bytes, s.limit)
	}
	for id := range s.directories {
		s.drop(id)
	}
	if s.bytes != 0 || len(s.files) != 0 {
		p.t.Errorf("with no directory, the cache has %d bytes and %d files", s.bytes, len(s.files))
	}
}
