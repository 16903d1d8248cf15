package deploy

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"dfs/client"
	"dfs/rpc"
	"dfs/rpc/transport"
)

// The clients of a history make, remove, rename and look up a few symbolic links. Each
// link has a target of its own, so a change that applied twice, or a stale answer,
// fits no order: the second try of a create would say EXISTS, that of a remove NOT_FOUND.

// links is the model's state: the target under each name, or 0.
type links [3]int

type operation struct {
	kind       string
	name, to   int
	linkTarget int
}

type outcome struct {
	code       rpc.Code
	linkTarget int
}

func (l links) apply(op operation) (links, outcome) {
	target := l[op.name]
	switch {
	case op.kind == "create" && target != 0:
		return l, outcome{code: rpc.Code_EXISTS}
	case op.kind == "create":
		l[op.name], target = op.linkTarget, op.linkTarget
	case target == 0:
		return l, outcome{code: rpc.Code_NOT_FOUND}
	case op.kind == "remove":
		l[op.name] = 0
	case op.kind == "rename":
		l[op.name] = 0
		l[op.to] = target
	}
	return l, outcome{linkTarget: target}
}

var linksModel = porcupine.Model{
	Init: func() any { return links{} },
	Step: func(state, input, output any) (bool, any) {
		next, want := state.(links).apply(input.(operation))
		return want == output.(outcome), next
	},
}

func (op operation) run(ctx context.Context, dfs *client.Client) (got outcome) {
	ref := func(name int) *rpc.Ref { return &rpc.Ref{Path: fmt.Appendf(nil, "/link%d", name)} }
	request := &rpc.Request{Op: &rpc.Request_Stat{Stat: &rpc.Stat{Ref: ref(op.name)}}}
	switch op.kind {
	case "create":
		request.Op = &rpc.Request_Create{Create: &rpc.Create{
			Ref: ref(op.name), Mode: syscall.S_IFLNK | 0o777, Target: fmt.Append(nil, op.linkTarget), Exclusive: true,
		}}
	case "remove":
		request.Op = &rpc.Request_Remove{Remove: &rpc.Remove{Ref: ref(op.name), SkipTrash: true}}
	case "rename":
		request.Op = &rpc.Request_Rename{Rename: &rpc.Rename{From: ref(op.name), To: ref(op.to)}}
	}
	reply, err := dfs.Do(ctx, request)
	got.code = rpc.CodeOf(err)
	_, _ = fmt.Sscan(string(reply.GetAttr().GetTarget()), &got.linkTarget)
	return got
}

type history struct {
	clock atomic.Int64
	mu    sync.Mutex
	calls []porcupine.Operation
}

func (h *history) length() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.calls)
}

func (h *history) extend(ctx context.Context, id int, dfs *client.Client, kinds []string, stop *atomic.Bool) {
	random := rand.New(rand.NewPCG(5, uint64(id)))
	for ; !stop.Load() && ctx.Err() == nil; time.Sleep(time.Duration(random.IntN(2000)) * time.Microsecond) {
		start := h.clock.Add(1)
		op := operation{kinds[random.IntN(len(kinds))], random.IntN(len(links{})), random.IntN(len(links{})), int(start)}
		got := op.run(ctx, dfs)
		end := h.clock.Add(1)
		h.mu.Lock()
		h.calls = append(h.calls, porcupine.Operation{ClientId: id, Input: op, Call: start, Output: got, Return: end})
		h.mu.Unlock()
	}
}

func TestHistoriesAreLinearizableUnderPartitionsAndKills(t *testing.T) {
	s := newSite(t, "nn1 nn2 nn3 dn1")
	var h history
	var stop atomic.Bool
	var clients sync.WaitGroup
	t.Cleanup(clients.Wait)
	for id := range 6 {
		// One that only reads never waits on a deposed leader's log, so it would stay with that leader.
		kinds, dfs := []string{"create", "create", "remove", "rename", "stat"}, s.Client()
		if id >= 4 {
			kinds = []string{"stat"}
		}
		clients.Go(func() { h.extend(t.Context(), id, dfs, kinds, &stop) })
	}
	progress := func() {
		goal := h.length() + 300
		s.WaitFor("the clients to go on", func() bool { return h.length() >= goal })
	}
	// The clients reach every namenode throughout, also a leader that is cut off from the rest.
	isolate := func(s *site) func() {
		leader := s.leader()
		return s.Cut([]string{leader}, s.Others(leader))
	}
	killAll := func(s *site) func() {
		for _, name := range []string{"nn1", "nn2", "nn3"} {
			s.Host(name).Signal("namenode", syscall.SIGKILL)
		}
		s.Host("nn1").Shell("systemctl start dfs-namenode; ssh nn2 systemctl start dfs-namenode")
		return func() { s.Host("nn3").Shell("systemctl start dfs-namenode") }
	}
	halfCut := func(s *site) func() {
		leader := s.leader()
		return s.Cut([]string{leader}, s.Others(leader, "dn1")[:1])
	}
	kill, pause := faults[0].cause, faults[1].cause
	for _, cause := range []func(*site) func(){isolate, kill, halfCut, pause, killAll} {
		progress()
		mend := cause(s)
		progress()
		mend()
		s.waitForAll()
	}
	stop.Store(true)
	clients.Wait()

	if !porcupine.CheckOperations(linksModel, h.calls) {
		t.Errorf("no order explains the %d operations", len(h.calls))
	}
	// The check can fail: creates that say they had been made before are noticed.
	for i, call := range h.calls {
		if op := call.Input.(operation); op.kind == "create" && call.Output.(outcome).code == rpc.Code_OK {
			h.calls[i].Output = outcome{code: rpc.Code_EXISTS}
		}
	}
	if porcupine.CheckOperations(linksModel, h.calls) {
		t.Error("a history in which every create applied twice passes too")
	}
}

// Clients soon leave a silent leader, so histories seldom show this. Here one stays with it.
func TestADeposedLeaderAnswersNoRead(t *testing.T) {
	s := newSite(t, "nn1 nn2 nn3 dn1")
	admin, leader := s.admit(&rpc.Credential{Role: "admin", Name: "a"}), s.Host(s.leader())
	session := must(transport.DialSession(t.Context(), admin.keys, &rpc.Endpoint{Address: leader.IP + ":9820"}))
	check(t, session.Send(&rpc.Requests{Hello: &rpc.Hello{Protocol: rpc.Protocol}}))
	_, _ = session.Recv() // if it has lost the lead already, the next one fails too

	leader.Signal("namenode", syscall.SIGSTOP)
	s.Cut([]string{leader.Name}, s.Others(leader.Name))
	check(t, admin.Mkdir(t.Context(), "/new", 0o755))
	_ = session.Send(&rpc.Requests{Requests: []*rpc.Request{{Id: 1, Op: &rpc.Request_Stat{Stat: &rpc.Stat{Ref: byPath("/new")}}}}})
	leader.Signal("namenode", syscall.SIGCONT)
	for replies, err := session.Recv(); err == nil; replies, err = session.Recv() {
		if len(replies.Replies) > 0 {
			t.Fatalf("it answered %v", replies.Replies[0])
		}
	}
}
