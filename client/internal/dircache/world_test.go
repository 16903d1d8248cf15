package dircache

import (
	"context"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"dfs/client/internal/session"
	"dfs/internal/require"
	"dfs/internal/settings"
	"dfs/nn/delegation"
	"dfs/nn/namespace"
	"dfs/rpc"
)

// world is a leader's namespace and delegations, with clients whose messages the test carries one by one.
// It must run in a synctest bubble.
type world struct {
	t     *testing.T
	state *namespace.State
	table *delegation.Table
	due   chan func() // see after
	// applied, if set, is called after each edit.
	applied      func()
	sessions     uint64
	clockStopped bool // edits have no time
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, state: namespace.New(), table: delegation.NewTable(delegation.NewMetrics()), due: make(chan func(), 1000)}
	w.chore(&rpc.Edit{Op: &rpc.Edit_NewEpoch{NewEpoch: &rpc.NewEpoch{Epoch: 1, Cluster: "test", Secret: []byte("secret")}}})
	w.chore(&rpc.Edit{Op: &rpc.Edit_RaiseLevel{RaiseLevel: &rpc.RaiseLevel{Level: uint32(rpc.LatestLevel), Defaults: settings.Defaults()}}})
	return w
}

func (w *world) apply(author *delegation.Holder, edit *rpc.Edit) (*rpc.Reply, delegation.Wait) {
	index := w.state.Index() + 1
	if !w.clockStopped {
		edit.Time = int64(index) * int64(time.Second)
	}
	reply := w.state.Apply(index, edit)
	wait := w.table.Applied(author, w.state.LastEdit())
	if w.applied != nil {
		w.applied()
	}
	return reply, wait
}

func (w *world) chore(edit *rpc.Edit) delegation.Wait {
	reply, wait := w.apply(nil, edit)
	require.OK(w.t, reply.Error.Err())
	return wait
}

// after has then run when a wait is over. Timers end waits on goroutines of their own, so runDue makes the call.
func (w *world) after(wait delegation.Wait, then func()) { wait.Then(func() { w.due <- then }) }

func (w *world) runDue() {
	for len(w.due) > 0 {
		(<-w.due)()
	}
}

// pass lets time go by.
func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
	w.table.Sweep()
}

// peer is a client, and its stream.
type peer struct {
	*world
	cache   *Cache
	holder  *delegation.Holder
	session uint64
	lastID  uint64

	up       []upward
	down     []downward
	released []*exchange // replies that the leader has yet to send
}

// exchange is a request and what became of it.
type exchange struct {
	request *rpc.Request
	reply   *rpc.Reply // set when the leader has it
	index   uint64     // of the state that the reply is from
	done    bool       // the client has the reply
	onDone  func()
}

type upward struct {
	report   *rpc.HolderReport
	exchange *exchange
}

type downward struct {
	notices  *rpc.Notices
	exchange *exchange
}

func (w *world) connect(limit int64) *peer {
	w.sessions++
	p := &peer{world: w, cache: New(limit), holder: w.table.NewHolder(), session: w.sessions}
	p.cache.now = func() instant { return instant(time.Now().UnixNano()) }
	p.cache.Use(p)
	start := &rpc.Request{Op: &rpc.Request_StartSession{StartSession: &rpc.StartSession{}}}
	w.chore(&rpc.Edit{Op: &rpc.Edit_Client{Client: &rpc.ClientEdit{Session: p.session, Request: start}}})
	return p
}

// reconnect breaks the stream, and opens another. The messages on their way are lost.
func (p *peer) reconnect() {
	p.holder.Close()
	p.cache.Forget()
	p.holder, p.up, p.down, p.released = p.table.NewHolder(), nil, nil, nil
}

// Ping is for the cache, which may call it from any goroutine.
func (p *peer) Ping() { p.due <- p.ping }

// ping sends a message with no request.
func (p *peer) ping() { p.up = append(p.up, upward{report: p.cache.Report()}) }

func (p *peer) renew() {
	p.cache.timer.due = true
	p.ping()
}

// send sends a request, as the cache would if it could not answer.
func (p *peer) send(request *rpc.Request) *exchange {
	if isCacheable(context.Background(), request) {
		p.cache.addWish(request)
	}
	p.lastID++
	request.Id = p.lastID
	return p.sendAsItIs(request)
}

func (p *peer) sendAsItIs(request *rpc.Request) *exchange {
	x := &exchange{request: request}
	p.up = append(p.up, upward{p.cache.Report(), x})
	return x
}

// serveOne has the leader read the client's oldest message.
func (p *peer) serveOne() {
	if len(p.up) == 0 {
		return
	}
	message, holder := p.up[0], p.holder
	p.up = p.up[1:]
	if message.report != nil {
		holder.Hear(message.report)
		if message.report.Renew != 0 {
			holder.Renew(message.report, time.Now())
		}
	}
	x := message.exchange
	if x == nil {
		return
	}
	var wait delegation.Wait
	if x.request.IsChange() {
		edit := &rpc.ClientEdit{Session: p.session, Floor: max(x.request.Id, 100) - 100, Request: x.request}
		x.reply, wait = p.apply(holder, &rpc.Edit{Op: &rpc.Edit_Client{Client: edit}})
	} else {
		x.reply = p.state.QueryThen(x.request, func(reply *rpc.Reply, view namespace.Viewer) { wait = holder.Queried(x.request, reply, view) })
	}
	x.index = p.state.Index()
	p.after(wait, func() {
		if p.holder == holder {
			p.released = append(p.released, x)
		}
	})
}

var testNode = &rpc.Datanode{Name: "dn1", Place: &rpc.Place{Rack: "/rack"}}

// flush has the leader send what it has for the client.
func (p *peer) flush() {
	p.runDue()
	for _, notices := range p.holder.Take(func(layout *rpc.Layout) {
		for _, location := range layout.Locations {
			location.Holders = []*rpc.Holder{{Node: testNode}}
		}
	}) {
		p.down = append(p.down, downward{notices: notices})
	}
	for _, x := range p.released {
		p.down = append(p.down, downward{exchange: x})
	}
	p.released = nil
}

// receiveOne has the client read the leader's oldest message.
func (p *peer) receiveOne() {
	if len(p.down) == 0 {
		return
	}
	message := p.down[0]
	p.down = p.down[1:]
	if message.notices != nil {
		p.cache.Obey(message.notices)
		if message.notices.Urgent {
			p.ping()
		}
		return
	}
	x := message.exchange
	x.done = true
	if x.reply.Viewer != nil {
		p.cache.users.learn(keyOf(x.request.Caller), x.reply.Viewer)
	}
	if x.onDone != nil {
		x.onDone()
	}
}

// pump carries the client's messages both ways, until none is left.
func (p *peer) pump() {
	for p.flush(); len(p.up)+len(p.down) > 0; p.flush() {
		p.serveOne()
		p.receiveOne()
	}
}

// try sends a request, and carries only this client's messages.
func (p *peer) try(request *rpc.Request) *exchange {
	x := p.send(request)
	p.pump()
	return x
}

// do is try for a request that must succeed without waiting.
func (p *peer) do(request *rpc.Request) *rpc.Reply {
	p.t.Helper()
	x := p.try(request)
	if !x.done {
		p.t.Fatalf("%v waits", request)
	}
	require.OK(p.t, x.reply.Error.Err())
	return x.reply
}

// cached returns the cache's answer, or nil.
func (p *peer) cached(request *rpc.Request) *rpc.Reply {
	return p.cache.answer(request.Caller, request)
}

// Start lets the cache's own methods use the stream.
func (p *peer) Start(_ context.Context, request *rpc.Request) session.Call {
	x := p.sendAsItIs(request)
	p.pump()
	return x
}

func (x *exchange) Wait(context.Context) (*rpc.Reply, error) { return x.reply, x.reply.Error.Err() }
func (x *exchange) Abandon()                                 {}
func (x *exchange) SessionID() uint64                        { return 0 }
func (x *exchange) Viewer() *rpc.Viewer                      { return x.reply.Viewer }

var root = &rpc.Caller{}

func at(path string) *rpc.Ref { return &rpc.Ref{Path: []byte(path)} }

func as(caller *rpc.Caller, request *rpc.Request) *rpc.Request {
	request.Caller = caller
	return request
}

func stat(path string) *rpc.Request { return statOf(at(path)) }

func statOf(ref *rpc.Ref) *rpc.Request {
	return &rpc.Request{Caller: root, Op: &rpc.Request_Stat{Stat: &rpc.Stat{Ref: ref}}}
}

func open(path string) *rpc.Request {
	return &rpc.Request{Caller: root, Op: &rpc.Request_Open{Open: &rpc.Open{Ref: at(path), Access: 4}}}
}

func ls(path string) *rpc.Request {
	return &rpc.Request{Caller: root, Op: &rpc.Request_List{List: &rpc.List{Ref: at(path)}}}
}

func create(path string, mode uint32) *rpc.Request {
	return &rpc.Request{Caller: root, Op: &rpc.Request_Create{Create: &rpc.Create{Ref: at(path), Mode: mode, Exclusive: true}}}
}

func touch(path string) *rpc.Request { return create(path, syscall.S_IFREG|0o644) }
func mkdir(path string) *rpc.Request { return create(path, syscall.S_IFDIR|0o755) }

func rm(path string) *rpc.Request {
	return &rpc.Request{Caller: root, Op: &rpc.Request_Remove{Remove: &rpc.Remove{Ref: at(path), Kind: rpc.Remove_TREE}}}
}

func mv(from, to string) *rpc.Request {
	return &rpc.Request{Caller: root, Op: &rpc.Request_Rename{Rename: &rpc.Rename{From: at(from), To: at(to)}}}
}

func ln(from, to string) *rpc.Request {
	return &rpc.Request{Caller: root, Op: &rpc.Request_Link{Link: &rpc.Link{From: at(from), To: at(to)}}}
}

func chmod(path string, mode uint32) *rpc.Request {
	return &rpc.Request{Caller: root, Op: &rpc.Request_SetAttr{SetAttr: &rpc.SetAttr{Ref: at(path), Change: &rpc.AttrChange{Mode: &mode}}}}
}

func snapshot(path, name string) *rpc.Request {
	return &rpc.Request{Caller: root, Op: &rpc.Request_CreateSnapshot{CreateSnapshot: &rpc.CreateSnapshot{Ref: at(path), Name: []byte(name)}}}
}

func lease(inode uint64) *rpc.Request {
	return &rpc.Request{Caller: root, Op: &rpc.Request_Lease{Lease: &rpc.Lease{Inode: inode, Block: rpc.Lease_FRESH}}}
}

// appendTo commits a few more bytes in the block of a lease.
func appendTo(leased *rpc.Reply, release bool) *rpc.Request {
	const length = 10
	size, block := leased.Attr.Size, leased.Grant.Block
	return &rpc.Request{Caller: root, Op: &rpc.Request_Commit{Commit: &rpc.Commit{
		Inode: leased.Attr.Inode, Size: new(size + length), Release: release,
		Blocks:  []*rpc.BlockUpdate{{Block: block, Length: length, Next: rpc.BlockUpdate_CLOSE}},
		Splices: []*rpc.Splice{{Start: size, End: size + length, Extents: []*rpc.Extent{{Offset: size, Length: length, Block: block}}}},
	}}}
}

func release(inode uint64) *rpc.Request {
	return &rpc.Request{Caller: root, Op: &rpc.Request_Commit{Commit: &rpc.Commit{Inode: inode, Release: true}}}
}

func setReplication(replicas int64) *rpc.Edit {
	return &rpc.Edit{Op: &rpc.Edit_Configure{Configure: &rpc.Configure{Settings: map[string]int64{"replication": replicas}}}}
}
