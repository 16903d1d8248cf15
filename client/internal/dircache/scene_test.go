package dircache

import (
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

// scene has /d/f and /e/g. The reader holds /d. The others hold nothing.
type scene struct {
	*world
	reader, writer, third *peer
}

func withScene(t *testing.T, play func(s scene)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		s := scene{w, w.connect(1 << 24), w.connect(1 << 24), w.connect(1 << 24)}
		for _, request := range []*rpc.Request{mkdir("/d"), touch("/d/f"), mkdir("/e"), touch("/e/g")} {
			s.writer.do(request)
		}
		s.reader.do(stat("/d/f"))
		s.reader.hits(stat("/d/f"), stat("/d/missing"), ls("/d"))
		play(s)
	})
}

// hits expects the cache to answer as the namespace does.
func (p *peer) hits(requests ...*rpc.Request) {
	p.t.Helper()
	for _, request := range requests {
		got, want := p.cached(request), essence(p.state.Query(request))
		if got == nil || !proto.Equal(essence(got), want) {
			p.t.Fatalf("%v: the cache says %v, and the namespace %v", request, got, want)
		}
	}
}

func (p *peer) misses(requests ...*rpc.Request) {
	p.t.Helper()
	for _, request := range requests {
		if got := p.cached(request); got != nil {
			p.t.Fatalf("%v: the cache says %v", request, got)
		}
	}
}

// waits sends a request, and expects no reply yet.
func (p *peer) waits(request *rpc.Request) *exchange {
	p.t.Helper()
	x := p.try(request)
	if x.done {
		p.t.Fatalf("%v was answered with %v", request, x.reply)
	}
	return x
}

// got expects the replies to have come by now.
func (p *peer) got(exchanges ...*exchange) {
	p.t.Helper()
	p.pump()
	for _, x := range exchanges {
		if !x.done {
			p.t.Fatalf("%v still waits", x.request)
		}
	}
}

// keepRenewing lets time pass, in which the client renews its timer.
func (p *peer) keepRenewing(d time.Duration) {
	for ; d > 0; d -= renewInterval {
		p.pass(min(d, renewInterval))
		p.renew()
		p.pump()
	}
}
