// Package audit keeps a namenode's record of who changed what: a JSON object on each
// line of a private file, which is rotated by size.
//
// Every namenode records clients' changes as it applies them, so the record outlives
// a leader. Lines are written in the background, and never synced. The replay of the
// edit log writes again those that a crash lost, and writes none twice.
package audit

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"gopkg.in/natefinch/lumberjack.v2"

	"dfs/internal/printable"
)

const (
	fileMegabytes = 64
	keptFiles     = 7
	// writeDelay lets many lines share a write.
	writeDelay = 200 * time.Millisecond
	// maxPending is the most events that wait. Past it, FlushIfFull writes them.
	maxPending = 1 << 14
	// writeTimeout is how long an admin's call waits for its line to be written.
	writeTimeout = time.Second
	// maxText bounds a field, and so keeps a line well under maxLine.
	maxText = 4096
	maxLine = 256 << 10
)

// Event is one line. Fields are added, and never renamed.
type Event struct {
	Time time.Time `json:"time"`
	// Index is where in the edit log a client's change is.
	Index uint64 `json:"index,omitempty"`
	User  string `json:"user"`
	UID   uint32 `json:"uid"`
	// Via is the id of the certificate that the request came with or, on a Unix socket, the uid.
	Via    string `json:"via"`
	Op     string `json:"op"`
	Path   string `json:"path,omitempty"`
	Inode  uint64 `json:"inode,omitempty"`
	To     string `json:"to,omitempty"`
	Detail string `json:"detail,omitempty"`
	Error  string `json:"error,omitempty"`
}

// texts returns the fields that a user chooses.
func (e *Event) texts() [5]*string { return [...]*string{&e.User, &e.Path, &e.To, &e.Detail, &e.Error} }

// Log is an audit log. A nil one records nothing.
type Log struct {
	logger *slog.Logger
	// recorded is the last change that an earlier run wrote down.
	recorded Event
	// names holds the names that files were last seen under. The state's write lock guards it.
	names map[uint64]string

	mu      sync.Mutex // guards pending and written
	pending []*Event
	written chan struct{} // closed once pending is written; nil unless someone waits
	timer   *time.Timer

	writing sync.Mutex     // taken before mu; guards the rest
	file    io.WriteCloser // nil once closed
	torn    bool           // the file ends within a line
	failed  bool           // the last write failed
}

// Open returns the log at a path, which is made when there is something to write. For "" it returns nil.
func Open(path string, logger *slog.Logger) *Log {
	if path == "" {
		return nil
	}
	l := &Log{
		logger: logger, names: map[uint64]string{},
		file: &lumberjack.Logger{Filename: path, MaxSize: fileMegabytes, MaxBackups: keptFiles},
	}
	l.recorded, l.torn = lastChange(path)
	l.timer = time.AfterFunc(writeDelay, l.flush)
	return l
}

// lastChange returns the last client's change in a file, and whether the file ends within a line.
func lastChange(path string) (last Event, torn bool) {
	file, err := os.Open(path)
	if err != nil {
		return last, false
	}
	defer file.Close()
	size, _ := file.Seek(0, io.SeekEnd)
	// Admins' events have no index, and any number of them may follow the last change.
	for length, whole := int64(maxLine), false; last.Index == 0 && !whole; length *= 2 {
		tail, _ := io.ReadAll(io.NewSectionReader(file, max(0, size-length), length))
		for line := range bytes.Lines(tail) {
			var event Event
			if json.Unmarshal(line, &event) == nil && event.Index != 0 {
				last = event
			}
		}
		whole, torn = length >= size, len(tail) > 0 && tail[len(tail)-1] != '\n'
	}
	return last, torn
}

// Record adds an event, which the caller must not use again. It never waits for the disk. Call FlushIfFull after it.
func (l *Log) Record(event *Event) {
	if l == nil {
		return
	}
	for _, text := range event.texts() {
		if len(*text) > maxText {
			*text = (*text)[:maxText/2] + "..." + (*text)[len(*text)-maxText/2:]
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending = append(l.pending, event)
	if len(l.pending) == 1 && l.written == nil {
		l.timer.Reset(writeDelay)
	}
}

// FlushIfFull writes the events if too many wait. It may wait for the disk, so do not hold the state's lock.
func (l *Log) FlushIfFull() {
	if l == nil {
		return
	}
	l.mu.Lock()
	waiting := len(l.pending)
	l.mu.Unlock()
	if waiting >= maxPending {
		l.flush()
	}
}

// flushNow has the events written now, and waits for that unless the disk hangs.
func (l *Log) flushNow() {
	l.mu.Lock()
	if l.written == nil {
		l.written = make(chan struct{})
		l.timer.Reset(0)
	}
	written := l.written
	l.mu.Unlock()
	select {
	case <-written:
	case <-time.After(writeTimeout):
	}
}

func (l *Log) flush() {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	events, written := l.pending, l.written
	l.pending, l.written = nil, nil
	l.mu.Unlock()

	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	encoder.SetEscapeHTML(false)
	for i, event := range events {
		event.Time = event.Time.UTC()
		for _, text := range event.texts() {
			*text = escape(*text)
		}
		_ = encoder.Encode(event) // it has no field that can be invalid
		if lines.Len() >= 1<<20 || i == len(events)-1 {
			l.write(lines.Bytes())
			lines.Reset()
		}
	}
	if written != nil {
		close(written)
	}
}

// escape replaces the bytes that JSON cannot hold, and those that a terminal takes for commands.
func escape(text string) string {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return printable.Text(text)
		}
	}
	return text
}

// write logs only the first of a run of failures. The cluster keeps taking changes, because
// deleting files may be what frees the disk.
func (l *Log) write(lines []byte) {
	if l.file == nil {
		return
	}
	if l.torn {
		lines = append([]byte{'\n'}, lines...)
	}
	n, err := l.file.Write(lines)
	if n > 0 {
		l.torn = lines[n-1] != '\n'
	}
	if err != nil && !l.failed {
		l.logger.Error("cannot write the audit log, so changes go unrecorded", "error", err)
	}
	l.failed = err != nil
}

// Close writes what is waiting. Later events are dropped.
func (l *Log) Close() {
	if l == nil {
		return
	}
	l.timer.Stop()
	l.flush()
	l.writing.Lock()
	defer l.writing.Unlock()
	_ = l.file.Close()
	l.file = nil
}
