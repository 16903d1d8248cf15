package session

import (
	"sync"
	"sync/atomic"
	"time"

	"dfs/internal/wake"
	"dfs/rpc"
	"dfs/rpc/transport/eager"
)

// postDelay is how long a posted change waits for another change to be sent with.
const postDelay = 3 * time.Millisecond

// dispatcher sends the queue's calls on the current stream, and delivers the replies.
//
// It has no goroutine. Whoever starts a call sends it, which saves a hand-off. One
// goroutine sends at a time, and it also sends the calls that are started meanwhile.
type dispatcher struct {
	onExpired func()
	holder    Holder      // nil if the client uses no delegations
	activity  wake.Signal // wakes the watchdog

	waiters                   atomic.Int32 // goroutines in Call.Wait
	queryPoller, changePoller eager.Poller

	// mu guards the rest. It is not held while sending.
	mu           sync.Mutex
	identity     *identity
	queue        callQueue
	traffic      trafficReport
	stream       *stream       // nil while there is no leader
	attached     chan struct{} // closed while there is a stream
	sendTimer    *time.Timer   // sends everything, for those who may not send themselves
	sendSoon     bool          // sendTimer is set to fire at once, and must not be put off
	sending      bool          // some goroutine is in sendAndUnlock
	pingDue      bool          // send a message even if it holds no request
	watchdogIdle bool          // the next call must raise activity
	closed       bool
}

func newDispatcher(identity *identity, transferred func() (read, written uint64), onExpired func()) *dispatcher {
	d := &dispatcher{
		onExpired:    onExpired,
		activity:     wake.New(),
		queryPoller:  eager.Poller{Moment: eager.ForReply},
		changePoller: eager.Poller{Moment: eager.ForReply},
		identity:     identity,
		queue:        newCallQueue(identity),
		traffic:      trafficReport{transferred: transferred},
		attached:     make(chan struct{}),
	}
	d.sendTimer = time.AfterFunc(postDelay, func() {
		d.mu.Lock()
		d.queue.makeAllDue()
		d.sendAndUnlock()
	})
	return d
}

// start queues a call, and sends it. A change takes the deferred changes with it.
func (d *dispatcher) start(c *call) {
	d.mu.Lock()
	switch {
	case !d.admit(c):
	case c.isChange:
		if d.queue.hasDeferred() {
			d.sendTimer.Stop()
		}
		d.queue.addChange(c)
		d.queue.makeAllDue()
	default:
		d.queue.addQuery(c)
	}
	d.sendAndUnlock()
}

// post queues a deferred change. It sends nothing, because its caller may hold a mutex.
func (d *dispatcher) post(c *call) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.admit(c) {
		return
	}
	if !d.queue.hasDeferred() && !d.sendSoon {
		d.sendTimer.Reset(postDelay)
	}
	d.queue.addChange(c)
}

// admit says whether a call may be queued. If not, it fails the call. The caller holds mu.
func (d *dispatcher) admit(c *call) bool {
	switch {
	case d.closed:
		d.queue.fail(c, ErrClosed)
		return false
	case c.size > rpc.MaxRequest:
		d.queue.fail(c, rpc.Errorf(rpc.Code_TOO_BIG, "a request of %d bytes is over the limit of %d", c.size, rpc.MaxRequest))
		return false
	}
	if d.watchdogIdle {
		d.watchdogIdle = false
		d.activity.Raise()
	}
	return true
}

// sendAllChanges sends the deferred changes now, and returns every change that has no reply.
func (d *dispatcher) sendAllChanges() []*call {
	d.mu.Lock()
	changes := d.queue.unansweredChanges()
	d.queue.makeAllDue()
	d.sendAndUnlock()
	return changes
}

// ping sends a message even if there is no request. It may block on the socket.
func (d *dispatcher) ping() {
	d.mu.Lock()
	d.pingDue = true
	d.sendAndUnlock()
}

// sendAndUnlock sends what is due, unless another goroutine is doing so. The caller holds mu.
func (d *dispatcher) sendAndUnlock() {
	defer d.mu.Unlock()
	d.sendSoon = false
	if d.sending {
		return
	}
	d.sending = true
	for d.stream != nil {
		stream, batch := d.stream, d.queue.nextBatch()
		if len(batch.Requests) == 0 && !d.pingDue {
			break
		}
		d.pingDue = false
		if d.holder != nil {
			batch.Holder = d.holder.Report()
		}
		if d.traffic.addTo(batch) {
			d.activity.Raise() // while bytes move, the watchdog's pings carry the counts
		}
		d.mu.Unlock()
		_ = stream.Send(batch) // a failure shows when receiving
		d.mu.Lock()
	}
	d.sending = false
}

// sendInBackground is for the goroutine that delivers replies, which must not send. The caller holds mu.
func (d *dispatcher) sendInBackground() {
	d.sendSoon = true
	d.sendTimer.Reset(0)
}

// deliver handles the replies of a message from the leader.
func (d *dispatcher) deliver(replies *rpc.Replies) {
	if replies.Notices != nil && d.holder != nil {
		d.holder.Obey(replies.Notices)
	}
	if replies.Expired != 0 {
		d.expire(replies.Expired)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, reply := range replies.Replies {
		d.queue.deliver(reply, !replies.Unconfirmed)
	}
	d.pingDue = d.pingDue || replies.Notices.GetUrgent()
	if (d.pingDue || d.queue.hasDueChanges()) && !d.sending {
		d.sendInBackground()
	}
}

// expire forgets a session id that the namenode has ended, or soon will.
func (d *dispatcher) expire(id uint64) {
	d.mu.Lock()
	wasCurrent := d.identity.expire(id)
	d.mu.Unlock()
	if wasCurrent {
		d.onExpired()
	}
}

// failStartedBefore fails the calls that are older than a time.
func (d *dispatcher) failStartedBefore(limit time.Time, err *rpc.Error) {
	d.mu.Lock()
	uncertainID := d.queue.failStartedBefore(limit, err)
	d.mu.Unlock()
	if uncertainID != 0 {
		// Nobody knows what the change did to the session's leases, so the session is given up.
		d.expire(uncertainID)
	}
}

func (d *dispatcher) abandon(c *call) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.queue.abandon(c)
}

// attach starts to use a stream, and sends every unanswered call on it.
func (d *dispatcher) attach(stream *stream) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.queue.rewind()
	d.stream = stream
	close(d.attached)
	d.sendInBackground()
}

func (d *dispatcher) detach() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stream, d.attached = nil, make(chan struct{})
	if d.holder != nil {
		d.holder.Forget()
	}
}

// currentStream returns nil while there is no leader.
func (d *dispatcher) currentStream() *stream {
	stream, _ := d.streamOrSignal()
	return stream
}

// streamOrSignal returns the stream or, if there is none, a channel that closes when there is.
func (d *dispatcher) streamOrSignal() (*stream, <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.stream, d.attached
}

// beginIdle says whether the watchdog has nothing to watch. If so, the next call raises activity.
func (d *dispatcher) beginIdle() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.watchdogIdle = d.queue.isEmpty() && (d.stream == nil || d.stream.unconfirmedChecks.Load() < 2)
	return d.watchdogIdle
}

func (d *dispatcher) lastRenewal() time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.identity.renewed
}

func (d *dispatcher) requests() uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.queue.lastID
}

// close fails every call, and all later ones.
func (d *dispatcher) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	d.identity.close()
	d.sendTimer.Stop()
	d.queue.failAll(ErrClosed)
}

// trafficReport tells the leader how many bytes the client exchanges with datanodes.
type trafficReport struct {
	transferred   func() (read, written uint64)
	read, written uint64 // the totals when the last message was sent
}

// addTo adds the bytes since the last message to a new one, and says whether there were any.
func (t *trafficReport) addTo(batch *rpc.Requests) bool {
	read, written := t.transferred()
	batch.ReadBytes, batch.WrittenBytes = read-t.read, written-t.written
	t.read, t.written = read, written
	return batch.ReadBytes != 0 || batch.WrittenBytes != 0
}
