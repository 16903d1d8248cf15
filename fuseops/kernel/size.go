package kernel

import (
	"fmt"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// MapsDirectFiles says whether this Linux can make a shared mapping of a file that was opened with
// FOPEN_DIRECT_IO. It can since 6.6, if the mount asks for CAP_DIRECT_IO_ALLOW_MMAP.
func MapsDirectFiles() bool {
	var system unix.Utsname
	var major, minor int
	if unix.Uname(&system) == nil {
		_, _ = fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &major, &minor)
	}
	return major > 6 || major == 6 && minor >= 6
}

// Extend makes the kernel take a file to be at least size bytes long, by storing its last byte in the page cache.
// The kernel may discard the size in a reply, but never this one. It would overwrite a mapped store to that byte.
func (d *Device) Extend(node, size uint64, last byte) {
	var store struct {
		fuse.OutHeader
		fuse.NotifyStoreOut
	}
	store.OutHeader = fuse.OutHeader{Length: uint32(unsafe.Sizeof(store)) + 1, Status: -int32(fuse.NOTIFY_STORE_CACHE)}
	store.NotifyStoreOut = fuse.NotifyStoreOut{Nodeid: node, Offset: size - 1, Size: 1}
	notification := append(bytesOf(&store), last)
	if err := d.notifier.Send(notification); err != nil { // the kernel may wait for a read of that page
		d.warn(err)
		d.send(message{bytes: notification})
	}
}
