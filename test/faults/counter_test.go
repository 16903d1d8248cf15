package faults

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
)

const (
	counterFile = "/counter"
	// A line has its own number, and the mount and the attempt that wrote it.
	counterLine = "%9d %-8s %9d\n"
	lineLength  = 29
)

// counter checks that a lock excludes. Under flock, each mount reads the last number of a file
// and appends the next. No number may be repeated, and no line that was synced may be lost.
type counter struct {
	attempts atomic.Int64
	hold     atomic.Pointer[hold]

	mu           sync.Mutex
	acknowledged map[int]string // lines, by number
}

// hold keeps one step of a mount waiting with the lock, after it has read.
type hold struct {
	mount    *mount
	reached  atomic.Bool
	released chan struct{}
	release  func()
}

func (c *counter) holdNext(m *mount) *hold {
	h := &hold{mount: m, released: make(chan struct{})}
	h.release = sync.OnceFunc(func() { close(h.released) })
	c.hold.Store(h)
	return h
}

// step counts once. Only the death of the mount, or of its session, excuses a failed call.
func (c *counter) step(through *mount) error {
	life := through.life.Load()
	if life%2 == 1 {
		return nil
	}
	err := c.increment(through)
	if _, failedCall := errors.AsType[syscall.Errno](err); err == nil || failedCall && through.life.Load() != life {
		return nil
	}
	return fmt.Errorf("counting through %s: %w", through.name, err)
}

func (c *counter) increment(through *mount) error {
	file, err := open(through.dir+counterFile, os.O_RDWR|os.O_APPEND)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("flock: %w", err)
	}
	last, err := lastNumber(file)
	if err != nil {
		return err
	}
	if h := c.hold.Load(); h != nil && h.mount == through && c.hold.CompareAndSwap(h, nil) {
		h.reached.Store(true)
		<-h.released
	}
	line := fmt.Sprintf(counterLine, last+1, through.name, c.attempts.Add(1))
	if _, err := file.WriteString(line); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return c.acknowledge(last+1, line)
}

func lastNumber(file *os.File) (number int, err error) {
	size, err := file.Seek(0, io.SeekEnd)
	if size == 0 || err != nil {
		return 0, err
	}
	line := make([]byte, lineLength)
	if _, err := file.ReadAt(line, size-lineLength); err != nil {
		return 0, err
	}
	if _, err := fmt.Sscan(string(line), &number); err != nil || int64(number)*lineLength != size {
		return 0, fmt.Errorf("%s has %d bytes, and ends with %q", counterFile, size, line)
	}
	return number, nil
}

func (c *counter) acknowledge(number int, line string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if earlier, repeated := c.acknowledged[number]; repeated {
		return fmt.Errorf("the lock did not exclude: both %q and %q were synced", earlier, line)
	}
	c.acknowledged[number] = line
	return nil
}

func (c *counter) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.acknowledged)
}

// check compares the whole file with what was acknowledged, while nobody counts.
func (c *counter) check(contents []byte) error {
	lines := slices.Collect(slices.Chunk(contents, lineLength))
	for i, line := range lines {
		var number int
		if _, err := fmt.Sscan(string(line), &number); err != nil || number != i+1 {
			return fmt.Errorf("line %d of %s is %q", i+1, counterFile, line)
		}
	}
	for number, line := range c.acknowledged {
		if number > len(lines) || string(lines[number-1]) != line {
			return fmt.Errorf("%q was synced, and is not among the %d lines of %s", line, len(lines), counterFile)
		}
	}
	return nil
}
