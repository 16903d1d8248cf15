package fuseops

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"dfs/internal/notifier"
	"dfs/rpc/transport/eager"
)

// Most of the time one program makes one request after another. It is served best
// by one worker, which polls for the next request and wakes nobody. A second
// worker that waited in the kernel would be woken for each request, so there is
// one only while requests overlap, or when the first has been busy for a while.
const (
	// crowdTime is how long after an overlap there is always a worker reading.
	crowdTime  = 20 * time.Millisecond
	maxReaders = 4
)

// server hands the kernel's requests to workers.
type server struct {
	fs       *FS
	device   *device
	protocol *fuse.ProtocolServer
	workers  sync.WaitGroup
	gone     chan struct{} // closed when the kernel has let go
	letGo    func()

	readers      atomic.Int32 // workers that are waiting for a request
	calls        atomic.Int32 // requests being served that somebody waits for
	crowdedUntil atomic.Int64 // an instant
	poller       eager.Poller
	takeover     *eager.Takeover // of the last reader
}

// Serve answers the requests of a mount's FUSE device, and returns once the kernel
// has let go. It closes the descriptor. Ready is called when the kernel has had
// its first answer, which overwrites any tuning of the mount. The connection is as
// for package notifier.
func (fs *FS) Serve(fd int, connection string, ready func()) {
	kernel := &device{fd: fd, notifier: notifier.New(fd, connection), warn: fs.warnOfNotifier}
	s := &server{fs: fs, device: kernel, gone: make(chan struct{}), takeover: eager.NewTakeover()}
	s.protocol = fuse.NewProtocolServer(fs, fs.mountOptions())
	s.letGo = sync.OnceFunc(func() { close(s.gone) })
	fs.kernel, s.poller.Moment = s.device, eager.ForRequest
	if greeting, err := s.device.read(nil); err == nil {
		s.device.send(s.answer(greeting))
	}
	ready()
	for {
		if s.readers.Load() == 0 {
			s.addWorker()
		}
		select {
		case <-s.takeover.Due:
		case <-s.gone:
			go func() { // some may be waiting for the cluster, until the client is closed
				s.workers.Wait()
				s.device.close()
			}()
			return
		}
	}
}

func (s *server) addWorker() {
	s.readers.Add(1)
	s.workers.Go(s.work)
}

func (s *server) crowded() bool { return !instant(s.crowdedUntil.Load()).passed() }

// work serves requests, until enough other workers are reading. It starts as a reader.
func (s *server) work() {
	spare := make([]byte, smallMessage)
	var lastThread uint32
	for queued := false; ; {
		request, err := s.next(spare)
		if err != nil {
			if !errors.Is(err, errUnmounted) {
				s.fs.log.Error("cannot read the kernel's requests", "error", err)
			}
			s.letGo()
			return
		}
		// queued says that this request was there before the last one had its reply.
		header, awaited := *request.header(), request.awaited()
		if awaited {
			// The kernel reads ahead with several requests in one thread's name.
			behind := queued && (header.Pid != lastThread || header.Opcode == opRead)
			if s.calls.Add(1) > 1 || behind {
				s.crowdedUntil.Store(int64(after(crowdTime)))
			}
		}
		serve := func() {
			reply := s.answer(request)
			if queued = false; awaited {
				queued, lastThread = eager.Readable(s.device.fd), header.Pid
				s.calls.Add(-1)
			}
			s.device.send(reply)
		}
		switch {
		case s.readers.Add(-1) > 0:
			serve()
		case s.crowded() && !request.forgets(): // which cost the kernel nothing to send
			s.addWorker()
			serve()
		default:
			s.takeover.During(serve)
		}
		if !s.rejoin() {
			return
		}
	}
}

// rejoin makes a worker a reader again, unless there are enough.
func (s *server) rejoin() bool {
	limit := int32(1)
	if s.crowded() {
		limit = maxReaders
	}
	for readers := s.readers.Load(); readers < limit; readers = s.readers.Load() {
		if s.readers.CompareAndSwap(readers, readers+1) {
			return true
		}
	}
	return false
}

func (s *server) next(spare []byte) (message, error) {
	defer s.poller.Learn(time.Now())
	if !s.crowded() {
		s.poller.Poll(func() bool { return eager.Readable(s.device.fd) })
	}
	return s.device.read(spare)
}
