package hdfs

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/gateway/hadoop"
	"dfs/gateway/hdfs/wire"
)

// workerTime is how long a goroutine that has answered a call waits for another.
const workerTime = 20 * time.Millisecond

// readGreeting reads the start of an RPC connection, and decides whom it acts for.
func (c *connection) readGreeting() error {
	if err := wire.ReadPreamble(c.in); err != nil {
		return c.refuse(wire.ReplyHeader_WRONG_VERSION, "org.apache.hadoop.ipc.RPC$VersionMismatch", err)
	}
	header, frame, err := c.readStartingFrame()
	if err == nil && header.GetCall() == wire.SASLCall { // Java asks whenever it has any token
		if err = c.send(wire.AppendFrame, replyHeader(header, wire.ReplyHeader_SUCCESS), &wire.SASL{State: new(uint32(0))}); err == nil {
			header, frame, err = c.readStartingFrame()
		}
	}
	greeting := new(wire.Greeting)
	if err == nil && header.GetCall() != wire.GreetingCall {
		err = fmt.Errorf("call %d comes before the connection's context", header.GetCall())
	}
	if err == nil {
		err = frame.Take(greeting)
	}
	if err != nil {
		return c.refuseFrame(err)
	}
	user, err := c.accounts.greet(c.owner, greeting.Users.GetEffective(), greeting.Users.GetReal())
	if err != nil {
		return c.refuse(wire.ReplyHeader_UNAUTHORIZED, notAuthorized, err)
	}
	c.state = connectionState{isRPC: true, user: user}
	return nil
}

// readStartingFrame reads one of the small frames that come before the calls.
func (c *connection) readStartingFrame() (*wire.CallHeader, wire.Frame, error) {
	const most = 8 << 10
	length, err := wire.ReadFrameLength(c.in)
	if err != nil {
		return nil, nil, err
	}
	if length > most {
		return nil, nil, fmt.Errorf("a frame of %d bytes is too large to start a connection", length)
	}
	return c.readFrame(length)
}

func (c *connection) readFrame(length int) (*wire.CallHeader, wire.Frame, error) {
	header, frame := new(wire.CallHeader), make(wire.Frame, length)
	if _, err := io.ReadFull(c.in, frame); err != nil {
		return nil, nil, err
	}
	err := frame.Take(header)
	return header, frame, err
}

// refuse tells the program why its connection ends, and returns the cause.
func (c *connection) refuse(detail wire.ReplyHeader_Detail, class string, cause error) error {
	header := replyHeader(&wire.CallHeader{Call: new(int32(wire.NoCall))}, wire.ReplyHeader_FATAL)
	header.Detail, header.Exception, header.Message = &detail, &class, new(cause.Error())
	if !isOrdinaryEnd(cause) && c.send(wire.AppendFrame, header) == nil {
		c.drain()
	}
	return cause
}

func (c *connection) refuseFrame(cause error) error {
	return c.refuse(wire.ReplyHeader_BAD_HEADER, "org.apache.hadoop.ipc.RpcServerException", cause)
}

// drain gives the program a moment to read the last message. Closing a socket that has unread bytes would discard it.
func (c *connection) drain() {
	_ = c.conn.CloseWrite()
	c.setReadTimeout(time.Second, false)
	_, _ = io.Copy(io.Discard, c.in)
}

func replyHeader(call *wire.CallHeader, outcome wire.ReplyHeader_Outcome) *wire.ReplyHeader {
	return &wire.ReplyHeader{
		Call: new(uint32(call.GetCall())), Outcome: &outcome, Version: new(uint32(wire.RPCVersion)), Client: call.Client, Retries: call.Retries,
	}
}

// serveCalls answers calls, many at a time, until the connection ends. It returns when all are answered.
func (c *connection) serveCalls(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	var calls sync.WaitGroup
	idle := make(chan *call)
	defer func() {
		close(idle)
		if !errors.Is(err, errStopping) {
			cancel()
		}
		calls.Wait()
		cancel()
	}()
	for {
		if _, err := c.await(c.idleTimeout()); errors.Is(err, errIdle) && c.unanswered.Load() > 0 {
			continue
		} else if err != nil {
			return err
		}
		next, err := c.readCall(ctx)
		if err != nil {
			return c.refuseFrame(err)
		}
		c.unanswered.Add(1)
		select {
		case idle <- next:
		default:
			calls.Go(func() { c.work(next, idle) })
		}
	}
}

// work answers a call, and then those that come within workerTime of the last.
// A new goroutine for each call would spend a tenth of its time growing its stack.
func (c *connection) work(next *call, more <-chan *call) {
	timer := time.NewTimer(workerTime)
	defer timer.Stop()
	for next != nil {
		next.answer()
		c.unanswered.Add(-1)
		timer.Reset(workerTime)
		select {
		case next = <-more:
		case <-timer.C:
			return
		}
	}
}

// call is one call of a program, with the user whom it acts for.
type call struct {
	*connection
	ctx    context.Context // the client acts as the user in it
	header *wire.CallHeader
	frame  wire.Frame

	heldForRequest int64      // of the share's memory
	reserving      sync.Mutex // guards heldForAnswer
	heldForAnswer  int64

	account *account
	fs      *hadoop.FileSystem
	program uint64
	subject string // the path that errors are about
}

// readCall reads a frame, once the user's share has room for it.
func (c *connection) readCall(ctx context.Context) (*call, error) {
	length, err := wire.ReadFrameLength(c.in)
	if err != nil {
		return nil, err
	}
	next := &call{connection: c, ctx: ctx, heldForRequest: callMemory + int64(length)}
	if !c.share.requests.TryAcquire(next.heldForRequest) {
		if err := c.share.requests.Acquire(ctx, next.heldForRequest); err != nil {
			return nil, err
		}
		c.setReadTimeout(c.PeerTimeout, false)
	}
	if next.header, next.frame, err = c.readFrame(length); err != nil {
		next.releaseMemory()
		return nil, err
	}
	return next, nil
}

func (c *call) answer() {
	defer c.releaseMemory()
	if c.header.GetCall() < 0 { // a ping
		return
	}
	header := replyHeader(c.header, wire.ReplyHeader_SUCCESS)
	messages := []proto.Message{header}
	if reply, err := c.run(); err == nil {
		messages = append(messages, reply)
	} else {
		thrown := c.explain(err)
		c.metrics.failures.WithLabelValues(thrown.shortClass()).Inc()
		header.Outcome, header.Detail = wire.ReplyHeader_ERROR.Enum(), &thrown.detail
		header.Exception, header.Message = &thrown.class, &thrown.message
	}
	if err := c.send(wire.AppendFrame, messages...); err != nil && !isOrdinaryEnd(err) {
		c.warn("a call cannot be answered", "cause", err)
	}
}

func (c *call) run() (_ proto.Message, err error) {
	began, named := time.Now(), new(wire.Method)
	if err := c.frame.Take(named); err != nil {
		return nil, err
	}
	method, err := findMethod(named)
	if err != nil {
		return nil, err
	}
	defer func() { c.metrics.calls.WithLabelValues(named.GetName()).Observe(time.Since(began).Seconds()) }()
	if c.account, err = c.accounts.find(accountKey{c.owner, c.state.user}); err != nil {
		return nil, err
	}
	hash := fnv.New64a()
	_, _ = hash.Write(c.header.Client) // it cannot fail
	c.program = hash.Sum64()
	c.programs.countCall(c.account, c.program, method.changes)
	c.ctx = c.account.context(c.ctx, c.program)
	if c.fs, _ = c.account.views.Get().(*hadoop.FileSystem); c.fs == nil {
		c.fs = hadoop.New(c.Client, c.account.Credential)
	}
	defer c.account.views.Put(c.fs)
	return method.run(c)
}

// isRepeated says that the program has sent the call before, and got no answer. A gateway that then crashed may have done it.
func (c *call) isRepeated() bool { return c.header.GetRetries() > 0 }
