package kernel

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"dfs/rpc/transport/eager"
)

// Most of the time, one program makes one request after another. One worker serves it
// best: that worker polls for the next request, and wakes no other thread. A second worker
// that waited in the kernel would be woken for each request. So a second one exists only
// while requests overlap, or when the first has been busy for a few milliseconds.
const (
	// overlapTime is how long after two requests have overlapped there is always a worker reading.
	overlapTime = 20 * time.Millisecond
	maxReaders  = 4
)

// workers are the goroutines that read requests and serve them.
type workers struct {
	device *Device
	answer func(request message) (reply message)
	all    sync.WaitGroup
	ended  chan error // gets why the device cannot be read

	readers     atomic.Int32 // workers that are waiting for a request
	awaited     atomic.Int32 // requests being served that a program waits for
	lastOverlap atomic.Int64 // as the time since processStart, or 0
	poller      eager.Poller
	takeover    *eager.Takeover // starts a new reader if the last one stays busy
}

var processStart = time.Now()

// run keeps a worker reading, until the device cannot be read.
func (w *workers) run() error {
	for {
		if w.readers.Load() == 0 {
			w.add()
		}
		select {
		case <-w.takeover.Due:
		case err := <-w.ended:
			go func() { // some workers may be waiting for the cluster, until the client is closed
				w.all.Wait()
				w.device.close()
			}()
			if errors.Is(err, errUnmounted) {
				return nil
			}
			return err
		}
	}
}

func (w *workers) add() {
	w.readers.Add(1)
	w.all.Go(w.work)
}

// overlapping says whether requests have overlapped lately.
func (w *workers) overlapping() bool {
	last := time.Duration(w.lastOverlap.Load())
	return last != 0 && time.Since(processStart)-last < overlapTime
}

// previous is what a worker remembers of the last request that a program waited for.
type previous struct {
	thread uint32
	// nextWasWaiting says that another request had come before this one had its reply.
	nextWasWaiting bool
}

// work serves requests, until enough other workers are reading. It starts as a reader.
func (w *workers) work() {
	spare := make([]byte, smallMessage)
	var last previous
	for {
		request, err := w.next(spare)
		if err != nil {
			select {
			case w.ended <- err:
			default: // another worker has told of the end
			}
			return
		}
		w.noteOverlap(request, last)
		serve := func() { last = w.serve(request) }
		switch {
		case w.readers.Add(-1) > 0:
			serve()
		case w.overlapping() && !request.isForget(): // a forget is too quick to be worth a worker
			w.add()
			serve()
		default:
			w.takeover.During(serve)
		}
		if !w.rejoin() {
			return
		}
	}
}

func (w *workers) next(spare []byte) (message, error) {
	defer w.poller.Learn(time.Now())
	if !w.overlapping() {
		w.poller.Poll(w.device.hasRequest)
	}
	return w.device.read(spare)
}

// noteOverlap counts a request as being served, and notes if it had to wait for another.
func (w *workers) noteOverlap(request message, last previous) {
	if !request.isAwaited() {
		return
	}
	// One thread has one request at a time, except that the kernel reads ahead in its name.
	header := request.header()
	waited := last.nextWasWaiting && (header.Pid != last.thread || header.Opcode == opRead)
	if w.awaited.Add(1) > 1 || waited {
		w.lastOverlap.Store(int64(time.Since(processStart)))
	}
}

func (w *workers) serve(request message) (served previous) {
	thread, awaited := request.header().Pid, request.isAwaited()
	reply := w.answer(request)
	if awaited {
		served = previous{thread, w.device.hasRequest()}
		w.awaited.Add(-1)
	}
	w.device.send(reply)
	return served
}

// rejoin makes a worker a reader again, unless there are enough.
func (w *workers) rejoin() bool {
	limit := int32(1)
	if w.overlapping() {
		limit = maxReaders
	}
	for readers := w.readers.Load(); readers < limit; readers = w.readers.Load() {
		if w.readers.CompareAndSwap(readers, readers+1) {
			return true
		}
	}
	return false
}
