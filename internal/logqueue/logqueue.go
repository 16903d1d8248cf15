// Package logqueue keeps a server running when its log cannot be written, as on a
// frozen disk or into a pipe that nobody reads. Servers log while they hold locks,
// so one blocked line would stop everything.
package logqueue

import (
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
)

const (
	// patience is how long a line is waited for. After that none is, until the output has caught up.
	patience = 100 * time.Millisecond
	// flushPatience is how long a process that is about to end waits for its last lines.
	flushPatience = 2 * time.Second
	// maxQueued bounds the lines that wait, in bytes. Later ones are counted and dropped.
	maxQueued = 1 << 20
)

// Writer passes each Write on as one Write, in order. While the output keeps up, a line
// has been written when Write returns.
type Writer struct {
	output io.Writer

	mu      sync.Mutex
	lines   [][]byte
	queued  int // bytes in lines
	dropped int
	behind  bool
	// emptied is closed when the goroutine that writes has ended. It is nil while there is none.
	emptied chan struct{}
}

// New returns a Writer. Call Flush before the process ends.
func New(output io.Writer) *Writer { return &Writer{output: output} }

// Write never fails.
func (w *Writer) Write(line []byte) (int, error) {
	if emptied, behind := w.add(line); !behind && !closesWithin(emptied, patience) {
		w.mu.Lock()
		w.behind = w.emptied != nil
		w.mu.Unlock()
	}
	return len(line), nil
}

// Flush waits a little for the lines that are queued.
func (w *Writer) Flush() {
	w.mu.Lock()
	emptied := w.emptied
	w.mu.Unlock()
	if emptied != nil {
		closesWithin(emptied, flushPatience)
	}
}

func closesWithin(done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}

func (w *Writer) add(line []byte) (emptied <-chan struct{}, behind bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.dropped > 0 || w.queued >= maxQueued {
		w.dropped++
	} else {
		w.lines, w.queued = append(w.lines, slices.Clone(line)), w.queued+len(line)
	}
	if w.emptied == nil {
		w.emptied = make(chan struct{})
		go w.drain()
	}
	return w.emptied, w.behind
}

func (w *Writer) drain() {
	for line, ok := w.next(); ok; line, ok = w.next() {
		_, _ = w.output.Write(line) // there is nowhere to report a failure
	}
}

func (w *Writer) next() (line []byte, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case len(w.lines) > 0:
		line, w.lines = w.lines[0], w.lines[1:]
		w.queued -= len(line)
		return line, true
	case w.dropped > 0:
		line = fmt.Appendf(nil, "time=%s level=WARN msg=\"lines were dropped while this log could not be written\" lines=%d\n",
			time.Now().Format(time.RFC3339), w.dropped)
		w.dropped = 0
		return line, true
	}
	close(w.emptied)
	w.lines, w.emptied, w.behind = nil, nil, false
	return nil, false
}
