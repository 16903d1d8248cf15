package datanodes

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"dfs/rpc"
	"dfs/rpc/transport"
)

// Fault is the failure of a datanode in a chain. The writing can go on in another block.
type Fault struct {
	Node string
	Err  error
}

func (f *Fault) Error() string {
	name := "datanode " + f.Node + ": " // which a node of the chain may have put there already
	return name + strings.TrimPrefix(f.Err.Error(), name)
}

// Stream is one write exchange with a chain. One goroutine may Send while
// another is in Await. Every error but the context's is a *Fault.
type Stream struct {
	set      *Set
	ctx      context.Context
	chain    []*rpc.Datanode
	conn     *transport.BlockConn
	timeout  time.Duration
	began    time.Time
	suspects []string    // when it began
	slow     atomic.Bool // a wait was long enough for the chain to have given up on a node
	unwatch  func() bool
	ended    atomic.Bool // the connection is closed, or back in the pool
}

// connect returns a stream to the head of a chain, on which nothing has been sent.
func (s *Set) connect(ctx context.Context, chain []*rpc.Datanode) (*Stream, error) {
	stream := &Stream{set: s, ctx: ctx, chain: chain, timeout: s.timeout.current(), began: time.Now(), suspects: s.Suspects()}
	dialing, cancel := context.WithDeadline(ctx, stream.deadline())
	defer cancel()
	conn, err := s.pool.Get(dialing, chain[0])
	if err != nil {
		return nil, stream.Diagnose(err)
	}
	stream.conn = conn
	stream.unwatch = context.AfterFunc(ctx, stream.close)
	return stream, nil
}

// openStream queues the request, which goes out with the first packet.
func (s *Set) openStream(ctx context.Context, grant *rpc.Grant, chain []*rpc.Datanode, offset uint64) (*Stream, error) {
	stream, err := s.connect(ctx, chain)
	if err != nil {
		return nil, err
	}
	err = stream.conn.QueueRequest(&rpc.BlockRequest{
		Op: rpc.BlockRequest_WRITE, Block: grant.Block, Offset: offset, Token: grant.Token,
		Chain: chain[1:], PatienceMs: uint32(stream.timeout.Milliseconds()),
	})
	if err != nil {
		return nil, stream.Diagnose(err)
	}
	return stream, nil
}

// deadline gives the first node time to find out which of the others is slow.
func (s *Stream) deadline() time.Time {
	return time.Now().Add(s.timeout * time.Duration(max(len(s.chain), 3)))
}

// Send sends a packet. Pass its error to Diagnose once nothing is in Await.
func (s *Stream) Send(packet *rpc.Packet) error {
	s.set.meter.Written.Add(uint64(len(packet.Data)))
	return s.send(packet)
}

func (s *Stream) send(packet *rpc.Packet) error {
	return s.withWriteDeadline(func() error { return s.conn.SendPacket(packet) })
}

func (s *Stream) withWriteDeadline(write func() error) error {
	if err := s.conn.SetWriteDeadline(s.deadline()); err != nil {
		return err
	}
	defer s.noteWait(time.Now())
	return write()
}

func (s *Stream) noteWait(since time.Time) {
	if time.Since(since) >= s.timeout/2 {
		s.slow.Store(true)
	}
}

// Await waits for the answer to a packet that asked for a sync. It returns the
// nodes that have synced the block up to length and, if that is not the whole
// chain, why. The stream is over after an error, or if the packet was the last.
func (s *Stream) Await(length uint64, last bool) (holders []string, err error) {
	if err := s.conn.SetReadDeadline(s.deadline()); err != nil {
		return nil, s.fault(0, err)
	}
	var fault error
	for since := time.Now(); ; {
		ack, err := s.conn.ReceiveAck()
		s.noteWait(since)
		if err != nil {
			return nil, s.fault(0, err)
		}
		synced := min(int(ack.Synced), len(s.chain))
		if synced < len(s.chain) && fault == nil {
			fault = s.noteFault(synced, reasonOf(ack.Error))
		}
		if synced > 0 && ack.Length < length {
			continue // this ack only reports a failure; the answer follows
		}
		for _, node := range s.chain[:synced] {
			holders = append(holders, node.Name)
		}
		if fault != nil {
			s.Abort()
		} else if last {
			s.release()
		}
		return holders, fault
	}
}

// release ends a stream whose exchange is complete, and keeps its connection for another.
func (s *Stream) release() {
	if s.unwatch() && !s.ended.Swap(true) {
		s.set.pool.Put(s.chain[0], s.conn)
	}
}

func reasonOf(err *rpc.Error) error {
	if err == nil {
		return errors.New("it did not sync")
	}
	return err
}

// Diagnose ends a stream whose Send failed, and says whose fault that was.
func (s *Stream) Diagnose(err error) error {
	// A node sends the reason before it closes the connection.
	if s.conn != nil && !s.ended.Load() && !isTimeout(err) && s.conn.SetReadDeadline(time.Now().Add(s.timeout)) == nil {
		if ack, _ := s.conn.ReceiveAck(); ack.GetError() != nil && ack.Synced == 0 {
			err = ack.Error
		}
	}
	return s.fault(0, err)
}

func (s *Stream) fault(position int, err error) error {
	aborted := s.ended.Load()
	s.Abort()
	switch {
	case s.ctx.Err() != nil:
		return context.Cause(s.ctx)
	case aborted:
		return &Fault{s.chain[position].Name, err}
	}
	return s.noteFault(position, err)
}

func (s *Stream) noteFault(position int, err error) error {
	name := s.chain[position].Name
	if code := rpc.CodeOf(err); code != rpc.Code_BAD_TOKEN && code != rpc.Code_NO_REPLICA {
		s.set.addSuspect(suspect{node: name})
	}
	if isTimeout(err) || s.slow.Load() {
		s.set.timeout.timedOut(name, s.began, slices.Contains(s.suspects, name))
	}
	return &Fault{name, err}
}

// Abort ends the stream, if it has not ended.
func (s *Stream) Abort() {
	if s.conn != nil {
		s.unwatch()
		s.close()
	}
}

func (s *Stream) close() {
	if !s.ended.Swap(true) {
		_ = s.conn.Close()
	}
}
