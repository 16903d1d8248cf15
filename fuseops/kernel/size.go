package kernel

import (
	"strings"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// MapsDirectFiles says whether the kernel can make a shared mapping of a file that was opened
// with FOPEN_DIRECT_IO. Linux can since 6.6. It is valid once Serve has had the kernel's greeting.
func (d *Device) MapsDirectFiles() bool { return d.mapsDirectFiles }

// noteGreeting reads the kernel's INIT. Under `setarch --uname-2.6` it takes
// CAP_DIRECT_IO_ALLOW_MMAP out, so that any kernel can stand in for an old one.
func (d *Device) noteGreeting(greeting message) {
	const capability = fuse.CAP_DIRECT_IO_ALLOW_MMAP >> 32
	if len(greeting.bytes) < int(unsafe.Sizeof(fuse.InitIn{})) { // a kernel this old has no second word of flags
		return
	}
	offer := as[fuse.InitIn](greeting.bytes)
	var system unix.Utsname
	if unix.Uname(&system) == nil && strings.HasPrefix(unix.ByteSliceToString(system.Release[:]), "2.6.") {
		offer.Flags2 &^= capability
	}
	d.mapsDirectFiles = offer.Flags2&capability != 0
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
