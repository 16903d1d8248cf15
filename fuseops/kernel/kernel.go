// Package kernel reads a mount's requests from the FUSE device, gives each to a
// FileSystem, and writes the reply. It knows nothing of what a request means.
//
// go-fuse decodes the requests, but its own loop is not used. That loop wakes another
// thread for each request, which takes longer than serving a small one (workers.go).
//
// Invariants:
//   - Every request that needs a reply gets one, even if the FileSystem panics.
//   - A request that waits never keeps later ones from being read for more than a few milliseconds.
//   - Nothing is written to the device's descriptor after it is closed.
package kernel

import (
	"github.com/hanwen/go-fuse/v2/fuse"

	"dfs/rpc/transport/eager"
)

// MaxTransfer is the most data in one read or write of the kernel.
const MaxTransfer = 1 << 20

// FileSystem serves the kernel's requests. Its methods are called concurrently.
type FileSystem interface {
	// RawFileSystem serves every request but a read and an interrupt.
	fuse.RawFileSystem
	// LendBytes serves a read without a copy. If the status is OK, the caller releases
	// the loan once the kernel has the bytes.
	LendBytes(in *fuse.ReadIn) (slices [][]byte, loan Loan, status fuse.Status)
	// Interrupt notes that the caller of a request has had a signal. It says whether
	// that request is being served.
	Interrupt(request uint64) bool
}

// Loan is memory that a FileSystem has lent.
type Loan interface{ Release() }

// Serve answers a device's requests until the kernel has let go of the mount, and returns
// nil then. The options must have a PanicHandler. Serve calls ready once the kernel has had
// its first answer, which overwrites any tuning of the mount.
//
// Requests that are still being served may outlast Serve. The device is closed after the last.
func Serve(device *Device, files FileSystem, options *fuse.MountOptions, ready func()) error {
	dispatcher := &dispatcher{files: files, changes: &device.changes, protocol: fuse.NewProtocolServer(rootNames{files}, options), panicked: options.PanicHandler}
	greeting, err := device.read(nil)
	if err == nil {
		device.noteGreeting(greeting)
		device.send(dispatcher.answer(greeting))
	}
	ready()
	pool := &workers{
		device: device, answer: dispatcher.answer, ended: make(chan error, 1),
		poller: eager.Poller{Moment: eager.ForRequest}, takeover: eager.NewTakeover(),
	}
	return pool.run()
}
