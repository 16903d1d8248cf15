package editlog

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"dfs/rpc"
	"dfs/rpc/transport"
)

const (
	outboxLength = 1024
	// frameSize is where a frame stops taking messages. One more always fits in rpc.MaxMessage.
	frameSize = 512 << 10
	// redialPause follows a call that failed.
	redialPause = 2 * tickInterval
)

// sender is the calling side of Deliver or Install.
type sender interface {
	Send(*rpc.RaftFrame) error
	CloseAndRecv() (*rpc.Empty, error)
}

// offerer is a sender that can also send without waiting.
type offerer interface {
	Offer(*rpc.RaftFrame) bool
}

// dialFunc starts a call, which lasts until ctx ends.
type dialFunc func(ctx context.Context, to *rpc.Endpoint, install bool) (sender, error)

// dialNamenode gives each call its own connection, so that heartbeats never queue behind an image.
func dialNamenode(keys rpc.Keys) dialFunc {
	return func(ctx context.Context, to *rpc.Endpoint, install bool) (sender, error) {
		if !install {
			return transport.DialRaft(ctx, keys, to)
		}
		conn, err := transport.ConnectNamenode(keys, to)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		return rpc.NewRaftClient(conn).Install(ctx)
	}
}

// link carries messages to one member, in order, and drops what it cannot carry.
type link struct {
	hello   *rpc.RaftHello
	dial    dialFunc
	logger  *slog.Logger
	outbox  chan *raftpb.Message
	started time.Time
	ctx     context.Context
	stop    context.CancelFunc
	lost    atomic.Bool // a message was dropped
	pulse   atomic.Pointer[pulse]

	// While the link's goroutine has nothing to send, the holder of the turn sends for itself.
	mu       sync.Mutex
	idleCall offerer
	queued   atomic.Int32 // in the outbox, or just taken from it
}

// pulse is a heartbeat, or the answer to one, that promises nothing about the
// log. A link repeats it while Run's goroutine misses its ticks, so that one slow
// sync does not cost an election.
type pulse struct {
	message *raftpb.Message
	set     time.Time
}

func (p *pulse) due() bool {
	return p != nil && p.message != nil && time.Since(p.set) > 2*tickInterval && time.Since(p.set) < maxStall
}

// maxOffer is the most that the holder of the turn spends its own time sending.
const maxOffer = 32 << 10

// send never waits.
func (k *link) send(m *raftpb.Message) {
	if k.offer(m) {
		return
	}
	k.queued.Add(1)
	select {
	case k.outbox <- m:
	default:
		k.queued.Add(-1)
		k.lost.Store(true)
	}
}

func (k *link) offer(m *raftpb.Message) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.idleCall == nil || k.queued.Load() > 0 || proto.Size(m) > maxOffer {
		return false
	}
	frame := new(rpc.RaftFrame)
	addMessage(frame, m)
	return k.idleCall.Offer(frame)
}

// lend lets offer use a call, or with nil takes it back.
func (k *link) lend(call sender) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.idleCall, _ = call.(offerer)
}

// take returns a message that is in the outbox.
func (k *link) take() *raftpb.Message {
	defer k.queued.Add(-1)
	return <-k.outbox
}

func (k *link) run() {
	ticker := time.NewTicker(heartbeatTicks * tickInterval)
	defer ticker.Stop()
	var reported string
	for frame := k.next(ticker.C); frame != nil; {
		unsent, err := k.deliver(frame, ticker.C)
		k.lost.Store(true)
		if err != nil && err.Error() != reported && k.ctx.Err() == nil {
			reported = err.Error()
			k.report("cannot reach another namenode", err)
		}
		if frame = unsent; frame == nil {
			k.pause()
			for len(k.outbox) > 0 {
				k.take()
			}
			frame = k.next(ticker.C)
		}
	}
}

// report logs a refusal. That a member is down is for the cluster's status to show.
func (k *link) report(what string, err error) {
	level := slog.LevelWarn
	if rpc.CodeOf(err) == rpc.Code_UNAVAILABLE {
		level = slog.LevelDebug
	}
	k.logger.Log(k.ctx, level, what, "name", k.hello.To.Name, "error", rpc.AsError(err))
}

func (k *link) pause() {
	select {
	case <-time.After(redialPause):
	case <-k.ctx.Done():
	}
}

// deliver makes one call, and sends frames until it fails. If the call had lasted a
// while, as when the peer has restarted, it returns the frame that is worth trying again at once.
func (k *link) deliver(frame *rpc.RaftFrame, ticks <-chan time.Time) (unsent *rpc.RaftFrame, err error) {
	ctx, cancel := context.WithCancel(k.ctx)
	defer cancel()
	call, err := k.dial(ctx, k.hello.To.Endpoint, false)
	if err != nil {
		return nil, err
	}
	started := time.Now()
	for frame.Hello = k.hello; frame != nil; frame = k.next(ticks) {
		if err := call.Send(frame); err != nil {
			if err = verdict(call, err); rpc.CodeOf(err) == rpc.Code_UNAVAILABLE && time.Since(started) > redialPause {
				return &rpc.RaftFrame{Messages: frame.Messages}, err
			}
			return nil, err
		}
		k.lend(call)
	}
	return nil, nil
}

// verdict ends a call whose sending ended with err, and returns what the other side said.
func verdict(call sender, err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		_, err = call.CloseAndRecv()
	}
	return err
}

// next waits for messages, and returns a frame of them, or nil when the link is stopped.
// It takes back the call before it counts any as gone, or a later one could pass it.
func (k *link) next(ticks <-chan time.Time) *rpc.RaftFrame {
	for {
		select {
		case m := <-k.outbox:
			k.lend(nil)
			k.queued.Add(-1)
			return k.frameFrom(m)
		case <-ticks:
			if p := k.pulse.Load(); p.due() {
				k.lend(nil)
				return k.frameFrom(p.message)
			}
		case <-k.ctx.Done():
			k.lend(nil)
			return nil
		}
	}
}

// frameFrom returns a frame of a message, and of those that wait behind it.
func (k *link) frameFrom(first *raftpb.Message) *rpc.RaftFrame {
	frame := &rpc.RaftFrame{}
	for size := addMessage(frame, first); size < frameSize && len(k.outbox) > 0; {
		size += addMessage(frame, k.take())
	}
	return frame
}

func addMessage(frame *rpc.RaftFrame, m *raftpb.Message) (size int) {
	data, _ := proto.Marshal(m) // it has no field that can be invalid
	frame.Messages = append(frame.Messages, data)
	return len(data)
}

// sendImage streams a MsgSnap and its image, and waits until the member has dealt with them.
func (k *link) sendImage(m *raftpb.Message, image capture) error {
	ctx, cancel := context.WithCancel(k.ctx)
	defer cancel()
	call, err := k.dial(ctx, k.hello.To.Endpoint, true)
	if err == nil {
		err = verdict(call, k.streamImage(call, m, image))
	}
	if err != nil && ctx.Err() == nil {
		k.report("cannot send an image to another namenode", err)
		select {
		case <-time.After(idleInterval):
		case <-ctx.Done():
		}
	}
	return err
}

func (k *link) streamImage(call sender, m *raftpb.Message, image capture) error {
	first := &rpc.RaftFrame{Hello: k.hello}
	addMessage(first, m)
	if err := call.Send(first); err != nil {
		return err
	}
	return image.write(k.ctx, writerFunc(func(data []byte) (int, error) {
		return len(data), call.Send(&rpc.RaftFrame{Image: data})
	}))
}
