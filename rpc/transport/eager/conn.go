package eager

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Reading says what Read does when nothing has come.
type Reading int

const (
	// Sleeping suits a reader that hands what it reads to another goroutine.
	Sleeping Reading = iota
	// Awaiting goes through the stages of Readable.Await.
	Awaiting
	// Returning fails with os.ErrDeadlineExceeded, after which TLS lets a reader try again.
	Returning
)

// Conn is a net.Conn on a Descriptor.
type Conn struct {
	*Descriptor
	// Reading may be changed while nobody reads.
	Reading Reading

	local, remote net.Addr
	reading       sync.Mutex

	writing sync.Mutex // guards the rest
	// held has been written to the Conn and not yet to the socket. Within Gather and
	// Offer, writes join it for as long as it is shorter than holding.
	held    []byte
	holding int
}

// Take returns a Conn in place of a TCP or Unix connection, which it closes.
func Take(conn net.Conn) (*Conn, error) {
	defer conn.Close()
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return nil, err
	}
	var copied int
	closed := raw.Control(func(fd uintptr) { copied, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	if err = errors.Join(closed, err); err != nil {
		return nil, os.NewSyscallError("dup", err)
	}
	descriptor, err := adopt(copied)
	if err != nil {
		return nil, err
	}
	return &Conn{Descriptor: descriptor, local: conn.LocalAddr(), remote: conn.RemoteAddr()}, nil
}

// Under returns the Conn that conn is, or that it secures, or nil.
func Under(conn net.Conn) *Conn {
	if secured, ok := conn.(interface{ NetConn() net.Conn }); ok {
		conn = secured.NetConn()
	}
	socket, _ := conn.(*Conn)
	return socket
}

// persist makes a system call, and waits for an event for as long as it would block.
func (c *Conn) persist(op string, event *Event, how Reading, call func(fd int) (int, error)) (n int, err error) {
	for err == nil {
		if event.overdue() {
			err = os.ErrDeadlineExceeded
		} else if n, err = c.Try(call); err == nil {
			return n, nil
		}
		switch {
		case !errors.Is(err, unix.EAGAIN):
		case how == Returning:
			return 0, os.ErrDeadlineExceeded
		case how == Awaiting:
			err = event.Await()
		default:
			err = event.Sleep()
		}
	}
	return 0, c.failed(op, err)
}

func (c *Conn) failed(op string, err error) error {
	if errors.Is(err, os.ErrClosed) {
		err = net.ErrClosed
	}
	return &net.OpError{Op: op, Net: c.local.Network(), Source: c.local, Addr: c.remote, Err: err}
}

func (c *Conn) Read(p []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	n, err := c.persist("read", &c.Readable, c.Reading, func(fd int) (int, error) { return unix.Read(fd, p) })
	if n == 0 && err == nil && len(p) > 0 {
		return 0, io.EOF
	}
	return n, err
}

func (c *Conn) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.holding == 0 && len(c.held) == 0 {
		return c.write(p)
	}
	if c.held = append(c.held, p...); len(c.held) < c.holding {
		return len(p), nil
	}
	return len(p), c.writeHeld()
}

func (c *Conn) write(p []byte) (written int, err error) {
	for written < len(p) {
		n, err := c.persist("write", &c.Writable, Sleeping, func(fd int) (int, error) { return unix.Write(fd, p[written:]) })
		if err != nil {
			return written, err
		}
		written += n
	}
	return written, nil
}

// WriteBoth writes a short head and a body, with one system call if it can.
func (c *Conn) WriteBoth(head, body []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	n, err := c.persist("writev", &c.Writable, Sleeping, func(fd int) (int, error) { return unix.Writev(fd, [][]byte{head, body}) })
	if err == nil && n < len(head) {
		_, err = c.write(head[n:])
	}
	if err == nil {
		_, err = c.write(body[max(n-len(head), 0):])
	}
	return err
}

// SendFile writes a range of a file.
func (c *Conn) SendFile(file syscall.Conn, offset int64, length int) error {
	source, err := file.SyscallConn()
	if err != nil {
		return err
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	closed := source.Control(func(in uintptr) {
		for length > 0 && err == nil {
			var n int
			n, err = c.persist("sendfile", &c.Writable, Sleeping, func(fd int) (int, error) { return unix.Sendfile(fd, int(in), &offset, length) })
			length -= n
			if n == 0 && err == nil {
				err = io.ErrUnexpectedEOF
			}
		}
	})
	return errors.Join(closed, err)
}

// CloseWrite tells the peer that no more will come.
func (c *Conn) CloseWrite() error {
	_, err := c.Try(func(fd int) (int, error) { return 0, unix.Shutdown(fd, unix.SHUT_WR) })
	return err
}

func (c *Conn) LocalAddr() net.Addr                { return c.local }
func (c *Conn) RemoteAddr() net.Addr               { return c.remote }
func (c *Conn) SetReadDeadline(t time.Time) error  { return c.Readable.SetDeadline(t) }
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.Writable.SetDeadline(t) }

func (c *Conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// Listener accepts Conns.
type Listener struct{ net.Listener }

func (l Listener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		// If no descriptor is left, the new caller is dropped, as it would be by a full backlog.
		if taken, err := Take(conn); err == nil {
			return taken, nil
		}
	}
}
