package transport

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"dfs/internal/retry"
	"dfs/rpc"
)

const (
	// QueueLength is how many messages may wait in a Sender. It drops any more.
	QueueLength = 1024
	// frameSize is the size at which a frame stops taking messages. One more always fits in rpc.MaxMessage.
	frameSize = 512 << 10
	// maxDirect is the size of the largest message that Send writes on its caller's goroutine.
	maxDirect = 32 << 10
	// redialPause follows a stream of messages that failed.
	redialPause = 100 * time.Millisecond
	// imagePause follows an image that could not be sent.
	imagePause = time.Second
)

// SenderConfig describes a Sender.
type SenderConfig struct {
	// Hello starts each stream. Hello.To has the endpoint to dial.
	Hello  *rpc.RaftHello
	Dial   DialFunc
	Logger *slog.Logger
	// See SetKeepalive.
	KeepaliveInterval, KeepaliveLimit time.Duration
}

// Sender carries messages to one member, in order, and drops those that it cannot carry.
// Send is for one goroutine at a time. Any goroutine may call the other methods.
type Sender struct {
	config    SenderConfig
	ctx       context.Context
	stop      context.CancelFunc
	queue     chan *raftpb.Message
	queued    atomic.Int32 // messages that are in the queue, or that Run has just taken from it
	dropped   atomic.Bool
	keepalive atomic.Pointer[keepalive]

	mu sync.Mutex
	// idle is the open stream while Run has nothing to write to it, and otherwise nil. Send
	// then writes to it directly, which saves waking Run's goroutine. mu guards it.
	idle nonBlockingStream
}

// nonBlockingStream is a Stream that can also send without waiting.
type nonBlockingStream interface {
	// Offer says whether the stream took the frame.
	Offer(*rpc.RaftFrame) bool
}

type keepalive struct {
	message *raftpb.Message
	set     time.Time
}

// NewSender returns a Sender that works until ctx ends or Stop is called. The caller must start Run.
func NewSender(ctx context.Context, config SenderConfig) *Sender {
	s := &Sender{config: config, queue: make(chan *raftpb.Message, QueueLength)}
	s.ctx, s.stop = context.WithCancel(ctx)
	return s
}

// Stop makes Run and SendImage return.
func (s *Sender) Stop() { s.stop() }

// Endpoint returns where the Sender sends to.
func (s *Sender) Endpoint() *rpc.Endpoint { return s.config.Hello.To.Endpoint }

// TakeDropped says whether a message may have been lost since the last call.
func (s *Sender) TakeDropped() bool { return s.dropped.Swap(false) }

// SetKeepalive sets a message, or nil for none, to send if the caller stops calling
// SetKeepalive. Run then repeats it every KeepaliveInterval, until KeepaliveLimit has passed.
func (s *Sender) SetKeepalive(m *raftpb.Message) { s.keepalive.Store(&keepalive{m, time.Now()}) }

func (s *Sender) dueKeepalive() *raftpb.Message {
	k := s.keepalive.Load()
	if k == nil {
		return nil
	}
	if age := time.Since(k.set); age <= s.config.KeepaliveInterval || age >= s.config.KeepaliveLimit {
		return nil
	}
	return k.message
}

// Send sends, queues or drops a message. It never waits.
func (s *Sender) Send(m *raftpb.Message) {
	if s.sendDirectly(m) {
		return
	}
	s.queued.Add(1)
	select {
	case s.queue <- m:
	default:
		s.queued.Add(-1)
		s.dropped.Store(true)
	}
}

func (s *Sender) sendDirectly(m *raftpb.Message) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.idle == nil || s.queued.Load() > 0 || proto.Size(m) > maxDirect {
		return false
	}
	frame := new(rpc.RaftFrame)
	addMessage(frame, m)
	return s.idle.Offer(frame)
}

// setIdle lets sendDirectly use a stream. With nil, it takes the stream back.
func (s *Sender) setIdle(stream Stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle, _ = stream.(nonBlockingStream)
}

// dequeue takes a message from the queue, which must not be empty.
func (s *Sender) dequeue() *raftpb.Message {
	defer s.queued.Add(-1)
	return <-s.queue
}

// Run sends what is queued until the Sender is stopped. It dials whenever it has a message and no stream.
func (s *Sender) Run() {
	ticker := time.NewTicker(s.config.KeepaliveInterval)
	defer ticker.Stop()
	var lastLogged string // a failure that repeats is logged once
	for frame := s.nextFrame(ticker.C); frame != nil; {
		unsent, err := s.runStream(frame, ticker.C)
		s.dropped.Store(true)
		if err != nil && err.Error() != lastLogged && s.ctx.Err() == nil {
			lastLogged = err.Error()
			s.logFailure("cannot reach another namenode", err)
		}
		frame = unsent
		if frame == nil {
			_ = retry.Sleep(s.ctx, redialPause) // nextFrame notices a stop
			for len(s.queue) > 0 {
				s.dequeue()
			}
			frame = s.nextFrame(ticker.C)
		}
	}
}

// logFailure warns of a refusal. A member that is only down shows in the cluster's status instead.
func (s *Sender) logFailure(what string, err error) {
	level := slog.LevelWarn
	if rpc.CodeOf(err) == rpc.Code_UNAVAILABLE {
		level = slog.LevelDebug
	}
	s.config.Logger.Log(s.ctx, level, what, "name", s.config.Hello.To.Name, "error", rpc.AsError(err))
}

// runStream opens a stream, and sends frames until it fails. If the stream had worked for a
// while, the member may only have restarted, so the unsent frame is returned to be tried at once.
func (s *Sender) runStream(frame *rpc.RaftFrame, ticks <-chan time.Time) (unsent *rpc.RaftFrame, err error) {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	stream, err := s.config.Dial(ctx, s.Endpoint(), Messages)
	if err != nil {
		return nil, err
	}
	opened := time.Now()
	frame.Hello = s.config.Hello
	for ; frame != nil; frame = s.nextFrame(ticks) {
		if err := stream.Send(frame); err != nil {
			err = closeStream(stream, err)
			if rpc.CodeOf(err) == rpc.Code_UNAVAILABLE && time.Since(opened) > redialPause {
				return &rpc.RaftFrame{Messages: frame.Messages}, err
			}
			return nil, err
		}
		s.setIdle(stream)
	}
	return nil, nil
}

// nextFrame waits for messages, and returns a frame of them, or nil when the Sender is stopped.
func (s *Sender) nextFrame(ticks <-chan time.Time) *rpc.RaftFrame {
	for {
		select {
		case m := <-s.queue:
			// In the other order, Send could write a later message ahead of this one.
			s.setIdle(nil)
			s.queued.Add(-1)
			return s.frameFrom(m)
		case <-ticks:
			if m := s.dueKeepalive(); m != nil {
				s.setIdle(nil)
				return s.frameFrom(m)
			}
		case <-s.ctx.Done():
			s.setIdle(nil)
			return nil
		}
	}
}

// frameFrom returns a frame with a message and those that are queued behind it.
func (s *Sender) frameFrom(first *raftpb.Message) *rpc.RaftFrame {
	frame := &rpc.RaftFrame{}
	for size := addMessage(frame, first); size < frameSize && len(s.queue) > 0; {
		size += addMessage(frame, s.dequeue())
	}
	return frame
}

// SendImage sends a MsgSnap and the image that write produces, and waits until the member has
// dealt with them. After a failure it pauses before it returns, so the caller may try again at once.
func (s *Sender) SendImage(m *raftpb.Message, write func(context.Context, io.Writer) error) error {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	err := s.streamImage(ctx, m, write)
	if err != nil && ctx.Err() == nil {
		s.logFailure("cannot send an image to another namenode", err)
		_ = retry.Sleep(ctx, imagePause)
	}
	return err
}

func (s *Sender) streamImage(ctx context.Context, m *raftpb.Message, write func(context.Context, io.Writer) error) error {
	stream, err := s.config.Dial(ctx, s.Endpoint(), Image)
	if err != nil {
		return err
	}
	first := &rpc.RaftFrame{Hello: s.config.Hello}
	addMessage(first, m)
	err = stream.Send(first)
	if err == nil {
		err = write(ctx, imageWriter{stream})
	}
	return closeStream(stream, err)
}

// imageWriter sends each write as a frame.
type imageWriter struct{ stream Stream }

func (w imageWriter) Write(data []byte) (int, error) {
	return len(data), w.stream.Send(&rpc.RaftFrame{Image: data})
}
