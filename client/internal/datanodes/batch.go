package datanodes

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
	"dfs/rpc/transport"
)

const (
	// A datanode gets usualSenders batches at a time, so that one travels while another is synced.
	// It gets up to maxSenders while full batches are waiting. Each sender uses one connection.
	usualSenders, maxSenders = 2, 8
	// maxBatchSize leaves room in a request for the few bytes that frame each write.
	maxBatchSize = transport.MaxRequest - 8*rpc.MaxBatchWrites
)

// errNoBatches says that a datanode has stored nothing of a batch, because it does not know the request.
var errNoBatches = errors.New("the datanode takes no batches")

// batcher sends the small writes of many files together. No write is delayed to fill a batch:
// a batch holds what has come while the datanode's senders were busy.
type batcher struct {
	set     *Set
	ctx     context.Context // ends the senders
	stop    context.CancelFunc
	senders sync.WaitGroup

	mu     sync.Mutex             // guards queues, and every writeQueue
	queues map[string]*writeQueue // by datanode; only those that have a sender
}

// writeQueue is the writes that wait for one datanode. It has at most one for each open block.
type writeQueue struct {
	node    *rpc.Datanode
	writes  []*queuedWrite
	size    int // of their messages
	senders int
}

// queuedWrite is one small write to one datanode.
type queuedWrite struct {
	// message refers to the writer's own buffers. batcher.mu guards it. It is nil once it has
	// been copied into a request, or withdrawn.
	message *rpc.SmallWrite
	size    int
	result  chan error // takes one value without blocking
}

func newBatcher(set *Set) *batcher {
	ctx, stop := context.WithCancel(context.Background())
	return &batcher{set: set, ctx: ctx, stop: stop, queues: map[string]*writeQueue{}}
}

func (b *batcher) close() {
	b.mu.Lock()
	b.stop()
	b.mu.Unlock()
	b.senders.Wait()
}

// add queues a write. The caller must not change its bytes until it has the result, or has withdrawn it.
func (b *batcher) add(node *rpc.Datanode, message *rpc.SmallWrite) *queuedWrite {
	write := &queuedWrite{message: message, size: proto.Size(message), result: make(chan error, 1)}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.ctx.Err(); err != nil {
		write.result <- err
		return write
	}
	q := b.queues[node.Name]
	if q == nil {
		q = new(writeQueue)
		b.queues[node.Name] = q
	}
	q.node, q.writes, q.size = node, append(q.writes, write), q.size+write.size
	if q.senders < usualSenders || q.senders < maxSenders && q.size > q.senders*maxBatchSize/usualSenders {
		q.senders++
		b.senders.Go(func() { b.sendAll(q) })
	}
	return write
}

// withdraw makes sure that the write's bytes are not read again. They may have been sent.
func (b *batcher) withdraw(write *queuedWrite) {
	b.mu.Lock()
	defer b.mu.Unlock()
	write.message = nil
}

// sendAll sends batches until the queue is empty.
func (b *batcher) sendAll(q *writeQueue) {
	for node := b.nextNode(q); node != nil; node = b.nextNode(q) {
		stream, err := b.set.connect(b.ctx, []*rpc.Datanode{node})
		var unanswered []*queuedWrite
		if err == nil {
			unanswered, err = b.sendBatch(q, stream)
		}
		if err != nil {
			b.fail(q, unanswered, err)
		}
	}
}

// nextNode returns the queue's datanode or, if there is no work, ends a sender and returns nil.
func (b *batcher) nextNode(q *writeQueue) *rpc.Datanode {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(q.writes) > 0 {
		return q.node
	}
	if q.senders--; q.senders == 0 {
		delete(b.queues, q.node.Name)
	}
	return nil
}

// fail gives a datanode's failure to the writes of a batch, and to those that wait. Otherwise
// each later batch would wait for the same timeout.
func (b *batcher) fail(q *writeQueue, unanswered []*queuedWrite, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, write := range slices.Concat(unanswered, q.writes) {
		if write != nil {
			write.result <- err
		}
	}
	q.writes, q.size = nil, 0
}

// sendBatch sends the first writes of the queue, and gives them their answers. After a failure
// it returns the batch, with nil in place of each write that has been answered.
func (b *batcher) sendBatch(q *writeQueue, stream *Stream) ([]*queuedWrite, error) {
	batch, err := b.takeBatch(q, stream.conn)
	if err == nil && len(batch) > 0 {
		err = stream.withWriteDeadline(stream.conn.Flush)
	}
	if err != nil {
		return batch, stream.Diagnose(err)
	}
	return batch, stream.awaitAnswers(batch)
}

// takeBatch moves writes from the queue into a request. Another sender may have left it none.
func (b *batcher) takeBatch(q *writeQueue, conn *transport.BlockConn) (batch []*queuedWrite, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	request := &rpc.BlockRequest{Op: rpc.BlockRequest_WRITE_BATCH}
	for size := 0; len(q.writes) > 0 && len(batch) < rpc.MaxBatchWrites; {
		write := q.writes[0]
		if size > 0 && size+write.size > maxBatchSize {
			break
		}
		q.writes, q.size = q.writes[1:], q.size-write.size
		if write.message == nil {
			write.result <- context.Canceled
			continue
		}
		batch, request.Writes, size = append(batch, write), append(request.Writes, write.message), size+write.size
		write.message = nil
	}
	if len(batch) == 0 {
		return nil, nil
	}
	return batch, conn.QueueRequest(request)
}

// awaitAnswers passes on the answers to a batch as they come, and puts nil in place of each answered write.
func (s *Stream) awaitAnswers(batch []*queuedWrite) error {
	if err := s.conn.SetReadDeadline(s.deadline()); err != nil {
		return s.fault(0, err)
	}
	for left, since := len(batch), time.Now(); left > 0; {
		ack, err := s.conn.ReceiveAck()
		s.noteWait(since)
		switch code := ack.GetError().GetCode(); {
		case err != nil:
			return s.fault(0, err)
		case left == len(batch) && (code == rpc.Code_BAD_TOKEN || code == rpc.Code_UNSUPPORTED):
			s.set.old.add(s.chain[0].Name)
			s.Abort()
			return errNoBatches
		case ack.Error != nil || len(ack.Answers) == 0:
			return s.fault(0, reasonOf(ack.Error))
		}
		for _, answer := range ack.Answers {
			if uint64(answer.Index) >= uint64(len(batch)) || batch[answer.Index] == nil {
				return s.fault(0, rpc.Errorf(rpc.Code_IO, "its ack does not fit what was sent"))
			}
			var result error
			if answer.Error != nil {
				result = s.noteFault(0, answer.Error)
			}
			batch[answer.Index].result <- result
			batch[answer.Index] = nil
			left--
		}
	}
	s.release()
	return nil
}
