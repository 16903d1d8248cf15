package eager

import (
	"cmp"
	"errors"
	"math"
	"sync"

	"golang.org/x/sys/unix"
)

// These work beneath TLS, which writes each 16 KiB by itself and cannot get over a
// write that fails. A Conn has one writer while they run, and uses only one of the two.

// gatherSize is enough to fill TCP's segments, and stays in the processor's cache.
const gatherSize = 240 << 10

var gatherBuffers = sync.Pool{New: func() any { return new(make([]byte, 0, gatherSize+32<<10)) }}

// Gather joins the writes that a function makes into a few.
func (c *Conn) Gather(writes func() error) error {
	buffer := gatherBuffers.Get().(*[]byte)
	defer gatherBuffers.Put(buffer)
	c.hold(*buffer, gatherSize)
	err := writes()

	c.writing.Lock()
	defer c.writing.Unlock()
	err = cmp.Or(err, c.writeHeld())
	c.held, c.holding = nil, 0
	return err
}

// Offer has a function's writes never wait: what the socket does not take goes
// out with the next write. It says no if the connection is broken or, without
// calling the function, if some is left from before.
func (c *Conn) Offer(writes func() error) bool {
	if len(c.held) > 0 {
		return false
	}
	c.hold(c.held, math.MaxInt)
	err := writes()

	c.writing.Lock()
	defer c.writing.Unlock()
	n, refusal := c.Try(func(fd int) (int, error) { return unix.Write(fd, c.held) })
	c.held, c.holding = c.held[:copy(c.held, c.held[n:])], 0
	return err == nil && (refusal == nil || errors.Is(refusal, unix.EAGAIN))
}

func (c *Conn) hold(buffer []byte, limit int) {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.held, c.holding = buffer, limit
}

func (c *Conn) writeHeld() error {
	_, err := c.write(c.held)
	c.held = c.held[:0]
	return err
}
