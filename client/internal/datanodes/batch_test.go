package datanodes

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"sync"
	"testing"

	"dfs/internal/require"
	"dfs/rpc"
	"dfs/rpc/transport"
)

// fakeNode gives a test each request, so that it can answer as no real datanode would, or not at all.
type fakeNode struct {
	t        *testing.T
	set      *Set
	node     *rpc.Datanode
	requests chan received
}

type received struct {
	*rpc.BlockRequest
	conn *transport.BlockConn
}

// newFakeNode returns a node, with a set that sends every small write in a batch.
func newFakeNode(t *testing.T) *fakeNode {
	listeners, endpoint, err := transport.Listen("test/"+rand.Text(), "")
	require.OK(t, err)
	pool := transport.NewPool(nil)
	f := &fakeNode{t, NewSet(pool, new(Meter), nil), &rpc.Datanode{Name: "dn", Endpoint: endpoint}, make(chan received, 1000)}
	f.set.direct.Store(maxDirect)
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			raw, err := listeners[0].Accept()
			if err != nil {
				return
			}
			context.AfterFunc(t.Context(), func() { _ = raw.Close() })
			serving.Go(func() { f.serve(transport.NewBlockConn(raw)) })
		}
	})
	t.Cleanup(func() {
		_ = listeners[0].Close()
		f.set.Close()
		pool.Close()
		serving.Wait()
	})
	return f
}

func (f *fakeNode) serve(conn *transport.BlockConn) {
	for {
		request, err := conn.ReceiveRequest()
		if err == nil && request.Op == rpc.BlockRequest_WRITE {
			_, err = conn.ReceivePacket(make([]byte, rpc.MaxSmallWrite))
		}
		if err != nil {
			return
		}
		f.requests <- received{request, conn}
	}
}

// bePatient keeps a loaded machine from causing a timeout.
func (f *fakeNode) bePatient() *fakeNode {
	f.set.timeout.timedOut("another", f.set.timeout.changed, false)
	f.set.timeout.doubled = maxTimeout
	return f
}

func (f *fakeNode) send(block uint64, size int) Exchange {
	packet := &rpc.Packet{Data: make([]byte, size), Last: true}
	packet.Sums = rpc.AppendSums(nil, 0, packet.Data)
	chain := []*rpc.Datanode{f.node}
	exchange, err := f.set.Write(f.t.Context(), &rpc.Grant{Block: block, Chain: chain}, chain, packet)
	require.OK(f.t, err)
	require.OK(f.t, exchange.Send(packet))
	return exchange
}

// occupySenders gives each usual sender a batch, so that later writes wait in the queue.
func (f *fakeNode) occupySenders() (held []received) {
	for range usualSenders {
		f.send(0, 1)
		held = append(held, <-f.requests)
	}
	return held
}

func (f *fakeNode) answer(to received, answers ...*rpc.WriteAnswer) {
	require.OK(f.t, to.conn.SendAck(&rpc.BlockAck{Answers: answers}))
}

func (f *fakeNode) wantSynced(exchange Exchange) {
	f.t.Helper()
	if holders, err := exchange.Await(1, true); len(holders) != 1 || err != nil {
		f.t.Fatalf("got holders %v and error %v", holders, err)
	}
}

func (f *fakeNode) wantFault(exchange Exchange) *Fault {
	f.t.Helper()
	holders, err := exchange.Await(1, true)
	fault, ok := errors.AsType[*Fault](err)
	if len(holders) > 0 || !ok || fault.Node != f.node.Name {
		f.t.Fatalf("got holders %v and error %v", holders, err)
	}
	return fault
}

func TestWritesThatWaitShareABatchAndHaveTheirOwnAnswers(t *testing.T) {
	f := newFakeNode(t).bePatient()
	held := f.occupySenders()
	good, aborted, refused := f.send(1, 1), f.send(2, 1), f.send(3, 1)
	aborted.Abort()
	f.answer(held[0], &rpc.WriteAnswer{})
	batch := <-f.requests
	if len(batch.Writes) != 2 || batch.Writes[0].Block != 1 || batch.Writes[1].Block != 3 {
		t.Fatalf("the batch is %v", batch.Writes)
	}
	f.answer(batch, &rpc.WriteAnswer{Index: 1, Error: rpc.Errorf(rpc.Code_BAD_TOKEN, "expired")})
	require.Code(t, f.wantFault(refused).Err, rpc.Code_BAD_TOKEN)
	f.answer(batch, &rpc.WriteAnswer{Index: 0})
	f.wantSynced(good)
	if suspects := f.set.Suspects(); len(suspects) > 0 {
		t.Fatalf("one bad token made suspects of %v", suspects)
	}
}

func TestBatchesAndTheirConnectionsAreBounded(t *testing.T) {
	for size, count := range map[int]int{1: 3 * rpc.MaxBatchWrites, rpc.MaxSmallWrite: 100} {
		f := newFakeNode(t).bePatient()
		var exchanges []Exchange
		for block := range uint64(count) {
			exchanges = append(exchanges, f.send(block, size))
		}
		conns := map[*transport.BlockConn]bool{}
		for count > 0 { // a request of too many bytes would never arrive
			batch := <-f.requests
			if conns[batch.conn] = true; len(conns) > maxSenders || len(batch.Writes) > rpc.MaxBatchWrites {
				t.Fatalf("connection %d has a batch of %d", len(conns), len(batch.Writes))
			}
			for i := range batch.Writes {
				f.answer(batch, &rpc.WriteAnswer{Index: uint32(i)})
			}
			count -= len(batch.Writes)
		}
		for _, exchange := range exchanges {
			f.wantSynced(exchange)
		}
	}
}

func TestANodeThatFailsWithinABatchFailsAllThatItHasNotAnswered(t *testing.T) {
	for name, ack := range map[string]*rpc.BlockAck{
		"it hangs up":                  nil,
		"it gives up":                  {Error: rpc.Errorf(rpc.Code_IO, "broken")},
		"it answers nothing":           {Synced: 1, Length: 1},
		"it answers a write twice":     {Answers: []*rpc.WriteAnswer{{Index: 0}}},
		"it answers one that was none": {Answers: []*rpc.WriteAnswer{{Index: 2}}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFakeNode(t).bePatient()
			held := f.occupySenders()
			answered, unanswered := f.send(1, 1), f.send(2, 1)
			f.answer(held[0], &rpc.WriteAnswer{})
			batch := <-f.requests
			waiting := f.send(3, 1)
			f.answer(batch, &rpc.WriteAnswer{Index: 0})
			if ack != nil {
				require.OK(t, batch.conn.SendAck(ack))
			} else {
				require.OK(t, batch.conn.Close())
			}
			f.wantSynced(answered)
			_ = f.wantFault(unanswered)
			_ = f.wantFault(waiting)
			if len(f.set.Suspects()) != 1 {
				t.Fatal("the node is not a suspect")
			}
		})
	}
}

func TestASilentNodeTimesOut(t *testing.T) {
	f := newFakeNode(t)
	if err := f.wantFault(f.send(1, 1)).Err; !errors.Is(err, os.ErrDeadlineExceeded) || !f.set.timeout.timedOutWithin("dn", resetTime) {
		t.Fatalf("%v was not taken for a timeout", err)
	}
}

func TestANodeThatKnowsNoBatchesGetsWritesOneByOne(t *testing.T) {
	f := newFakeNode(t).bePatient()
	for block := range uint64(2) {
		exchange := f.send(block, 1)
		if block == 0 { // later writes do not try a batch first
			require.OK(t, (<-f.requests).conn.SendAck(&rpc.BlockAck{Error: rpc.Errorf(rpc.Code_BAD_TOKEN, "no token")}))
		}
		var answering sync.WaitGroup
		answering.Go(func() {
			single := <-f.requests
			if single.Op != rpc.BlockRequest_WRITE || single.Block != block {
				t.Errorf("got %v", single.BlockRequest)
			}
			_ = single.conn.SendAck(&rpc.BlockAck{Length: 1, Synced: 1})
		})
		f.wantSynced(exchange)
		answering.Wait()
	}
	if suspects := f.set.Suspects(); len(suspects) > 0 {
		t.Fatalf("%v are suspects", suspects)
	}
}
