package eager

import (
	"cmp"
	"errors"
	"math"
	"sync"

	"golang.org/x/sys/unix"
)

// Gather and Offer work beneath TLS, which writes each 16 KiB by itself, and gives up the
// connection after any write that fails. One goroutine at a time calls them, and a Conn uses
// only one of the two. Closing a TLS connection writes too, and may come at any time.

// gatherSize is enough to fill TCP's segments, and stays in the processor's cache.
const gatherSize = 240 << 10

var gatherBuffers = sync.Pool{New: func() any { return new(make([]byte, 0, gatherSize+32<<10)) }}

// Gather joins the writes that a function makes into a few.
func (c *Conn) Gather(writes func() error) error {
	buffer := gatherBuffers.Get().(*[]byte)
	defer gatherBuffers.Put(buffer)
	c.writing.Lock()
	c.held, c.holding = *buffer, gatherSize
	c.writing.Unlock()
	err := writes()

	c.writing.Lock()
	defer c.writing.Unlock()
	err = cmp.Or(err, c.writeHeld())
	c.held, c.holding = nil, 0
	return err
}

// Offer calls a function whose writes then never wait: what the socket does not take goes
// out with the next write. Offer returns false if the connection is broken. It also returns
// false, without calling the function, if bytes are left from before or another write is under way.
func (c *Conn) Offer(writes func() error) bool {
	if !c.writing.TryLock() {
		return false
	}
	empty := len(c.held) == 0
	if empty {
		c.holding = math.MaxInt
	}
	c.writing.Unlock()
	if !empty {
		return false
	}
	err := writes()

	c.writing.Lock()
	defer c.writing.Unlock()
	n, refusal := c.Try(func(fd int) (int, error) { return unix.Write(fd, c.held) })
	c.held, c.holding = c.held[:copy(c.held, c.held[n:])], 0
	return err == nil && (refusal == nil || errors.Is(refusal, unix.EAGAIN))
}

func (c *Conn) writeHeld() error {
	_, err := c.write(c.held)
	c.held = c.held[:0]
	return err
}
