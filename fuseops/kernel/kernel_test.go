package kernel

import (
	"bytes"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"dfs/internal/require"
)

const opInit = 26

// The nodes of fakeFiles.
const (
	plainNode = iota + 1
	slowNode  // its requests wait for fakeFiles.proceed
	buggyNode // its requests panic
)

type fakeFiles struct {
	fuse.RawFileSystem
	began    chan uint64 // the ids of requests for slowNode
	proceed  chan struct{}
	serving  atomic.Uint64
	released loan
}

func (f *fakeFiles) enter(header *fuse.InHeader) {
	switch header.NodeId {
	case slowNode:
		f.serving.Store(header.Unique)
		f.began <- header.Unique
		<-f.proceed
	case buggyNode:
		panic("a bug")
	}
}

func (f *fakeFiles) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	f.enter(&in.InHeader)
	out.Ino = in.NodeId
	return fuse.OK
}

// LendBytes lends each byte as a slice of its own.
func (f *fakeFiles) LendBytes(in *fuse.ReadIn) ([][]byte, Loan, fuse.Status) {
	f.enter(&in.InHeader)
	return slices.Collect(slices.Chunk(contents(in.Size), 1)), f.released, fuse.OK
}

func contents(size uint32) []byte { return bytes.Repeat([]byte("abc"), int(size))[:size] }

// loan tells of its release.
type loan chan struct{}

func (l loan) Release() { l <- struct{}{} }

func (f *fakeFiles) Interrupt(request uint64) bool { return request == f.serving.Load() }

// fakeKernel is the other end of a socket that keeps messages apart, as /dev/fuse does.
type fakeKernel struct {
	t      *testing.T
	socket *os.File
	files  *fakeFiles
	device *Device
	served chan error
	lastID uint64
}

func mount(t *testing.T) *fakeKernel {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	require.OK(t, err)
	require.OK(t, unix.SetNonblock(fds[0], true)) // for deadlines
	k := &fakeKernel{
		t: t, socket: os.NewFile(uintptr(fds[0]), "kernel"), served: make(chan error, 1),
		device: NewDevice(fds[1], "0:0", func(err error) { t.Error(err) }),
		files: &fakeFiles{
			RawFileSystem: fuse.NewDefaultRawFileSystem(),
			began:         make(chan uint64, 100), proceed: make(chan struct{}), released: make(loan, 100),
		},
	}
	t.Cleanup(func() { k.socket.Close() })
	options := &fuse.MountOptions{MaxWrite: MaxTransfer, PanicHandler: func(any) fuse.Status { return fuse.EIO }}
	ready := make(chan struct{})
	go func() { k.served <- Serve(k.device, k.files, options, func() { close(ready) }) }()
	k.expect(ask(k, opInit, 0, &fuse.InitIn{Major: 7, Minor: 31}), fuse.OK)
	<-ready
	return k
}

// ask sends a request, whose structure starts with a fuse.InHeader, and returns its id.
func ask[T any](k *fakeKernel, opcode uint32, node uint64, in *T) uint64 {
	k.lastID++
	request := bytesOf(in)
	*as[fuse.InHeader](request) = fuse.InHeader{Length: uint32(len(request)), Opcode: opcode, Unique: k.lastID, NodeId: node}
	_, err := k.socket.Write(request)
	require.OK(k.t, err)
	return k.lastID
}

func (k *fakeKernel) next() (header fuse.OutHeader, body []byte) {
	k.t.Helper()
	buffer := make([]byte, largeMessage)
	require.OK(k.t, k.socket.SetReadDeadline(time.Now().Add(time.Minute)))
	n, err := k.socket.Read(buffer)
	require.OK(k.t, err)
	header = *as[fuse.OutHeader](buffer)
	if int(header.Length) != n {
		k.t.Fatalf("a message of %d bytes has the header %+v", n, header)
	}
	return header, buffer[unsafe.Sizeof(header):n]
}

// expect wants the next message to be the reply to a request, and returns what follows its header.
func (k *fakeKernel) expect(id uint64, status fuse.Status) []byte {
	k.t.Helper()
	header, body := k.next()
	if header.Unique != id || header.Status != -int32(status) {
		k.t.Fatalf("got %+v, want %v for request %d", header, status, id)
	}
	return body
}

func TestARequestGetsItsReplyAndAForgetGetsNone(t *testing.T) {
	k := mount(t)
	ask(k, opForget, plainNode, &fuse.ForgetIn{Nlookup: 1})
	reply := k.expect(ask(k, opGetAttr, plainNode, &fuse.GetAttrIn{}), fuse.OK)
	if got := as[fuse.AttrOut](reply).Ino; got != plainNode {
		t.Fatalf("the reply is about node %d", got)
	}
}

func TestLentBytesAreSentAndThenReleased(t *testing.T) {
	k := mount(t)
	for _, size := range []uint32{0, 7, 3 * maxSlices} {
		if got := k.expect(ask(k, opRead, plainNode, &fuse.ReadIn{Size: size}), fuse.OK); !bytes.Equal(got, contents(size)) {
			t.Fatalf("a read of %d bytes got %q", size, got)
		}
		<-k.files.released
	}
}

func TestRequestsThatWaitHoldUpNoOthers(t *testing.T) {
	k := mount(t)
	waiting := map[uint64]bool{}
	for range 3 * maxReaders {
		waiting[ask(k, opGetAttr, slowNode, &fuse.GetAttrIn{})] = true
		<-k.files.began
		k.expect(ask(k, opGetAttr, plainNode, &fuse.GetAttrIn{}), fuse.OK)
	}
	close(k.files.proceed)
	for len(waiting) > 0 {
		header, _ := k.next()
		if !waiting[header.Unique] {
			t.Fatalf("a second reply, or a stranger's: %+v", header)
		}
		delete(waiting, header.Unique)
	}
}

func TestOnlyAnInterruptThatComesTooEarlyIsAnswered(t *testing.T) {
	k := mount(t)
	slow := ask(k, opGetAttr, slowNode, &fuse.GetAttrIn{})
	<-k.files.began
	ask(k, opInterrupt, 0, &fuse.InterruptIn{Unique: slow})
	k.expect(ask(k, opInterrupt, 0, &fuse.InterruptIn{Unique: 999}), fuse.EAGAIN)
	close(k.files.proceed)
	k.expect(slow, fuse.OK)
}

func TestAPanicFailsOnlyItsRequest(t *testing.T) {
	k := mount(t)
	k.expect(ask(k, opGetAttr, buggyNode, &fuse.GetAttrIn{}), fuse.EIO)
	k.expect(ask(k, opRead, buggyNode, &fuse.ReadIn{Size: 1}), fuse.EIO)
	k.expect(ask(k, opGetAttr, plainNode, &fuse.GetAttrIn{}), fuse.OK)
}

func TestAttributesAreInvalidatedDirectly(t *testing.T) {
	k := mount(t)
	k.device.Invalidate(plainNode, -1, 0)
	if got := *as[fuse.NotifyInvalInodeOut](k.expect(0, fuse.NOTIFY_INVAL_INODE)); got != (fuse.NotifyInvalInodeOut{Ino: plainNode, Off: -1}) {
		t.Fatalf("got %+v", got)
	}
}

func TestServeEndsWithTheMountThoughARequestWaits(t *testing.T) {
	k := mount(t)
	defer close(k.files.proceed)
	ask(k, opGetAttr, slowNode, &fuse.GetAttrIn{})
	<-k.files.began
	require.OK(t, k.socket.Close())
	require.OK(t, <-k.served)
}
