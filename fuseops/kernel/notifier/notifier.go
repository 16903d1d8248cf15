// Package notifier sends a mount's notifications to the kernel from a second process.
//
// A notification that drops pages waits in the kernel for the mount's answer to a
// read or a write of those pages, and no signal ends that wait. If the mount's own
// thread waited so when the mount died, its device would never be closed. The
// kernel would then wait for the answer for ever, and so would every caller.
//
// The second process has a clone of the device. When the mount dies, the kernel
// fails the requests that the mount had read. The second process fails the others,
// until its notifications have returned. Then it exits, which ends the connection.
package notifier

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Notifier is the mount's side. It starts the process at the first notification,
// and again if that dies. It is safe for concurrent use.
type Notifier struct {
	device     int
	connection string

	mu      sync.Mutex
	process *process // may be nil
	closed  bool
}

// New returns a notifier for a FUSE device, which must stay open until Close. The
// connection is the mount's device number, as MAJOR:MINOR.
func New(device int, connection string) *Notifier {
	return &Notifier{device: device, connection: connection}
}

// Send writes a notification to the device, and waits until the kernel has acted
// on it. After an error it may not have been written. After Close it does nothing.
func (n *Notifier) Send(notification []byte) (err error) {
	const tries = 3
	for range tries {
		var p *process
		if p, err = n.running(); p == nil {
			return err
		}
		if err = p.send(notification); err == nil {
			return nil
		}
	}
	return err
}

// running returns a live process, or nil if none can be started or is needed.
func (n *Notifier) running() (*process, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return nil, nil
	}
	if n.process != nil && !n.process.ended() {
		return n.process, nil
	}
	clone, err := cloneDevice(n.device)
	if err != nil {
		return nil, err
	}
	defer clone.Close()
	n.process, err = startProcess(clone, n.connection)
	return n.process, err
}

// Close ends the process. Call it only when the kernel has let go of the mount.
func (n *Notifier) Close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.closed = true
	if n.process != nil {
		n.process.stop()
	}
}

// cloneDevice returns another descriptor of a device's connection. Unlike a
// duplicate, it does not keep alive the requests that were read from the first.
func cloneDevice(device int) (*os.File, error) {
	fd, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot open /dev/fuse: %w", err)
	}
	// FUSE_DEV_IOC_CLONE is _IOR(229, 0, uint32_t). The direction's bits differ
	// between processors, so they are taken from another _IOR of four bytes.
	const clone = unix.TIOCGPTN&^0xffff | 229<<8
	if err := unix.IoctlSetPointerInt(fd, clone, device); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot clone the FUSE device: %w", err), unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), "/dev/fuse"), nil
}
