// Package fuseops turns the kernel's requests into calls of package client.
//
// The kernel checks permissions, and may cache attributes and names for under a
// second. Recalls of the client's delegations never reach it, so that answering one
// waits for nothing. It caches no missing name and no write: every descriptor that can write
// bypasses the page cache, where a refused write would stay for readers to see.
// Readers do use the page cache, and cache.go drops the pages that have gone stale.
//
// A close commits in FLUSH. RELEASE comes after close has returned, so no promise
// depends on it. No lock that a read or a write needs is held while calling the
// client or the kernel.
package fuseops

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/time/rate"

	"dfs/client"
	"dfs/fuseops/kernel"
	"dfs/rpc"
)

// cacheTime is how long names and attributes are trusted. With the time that a
// reply takes, they lag another client's change by at most a second.
const cacheTime = 900 * time.Millisecond

// FS is a cluster as a FUSE file system.
type FS struct {
	fuse.RawFileSystem // answers ENOSYS, after which the kernel stops asking

	client  *client.Client
	about   About
	device  *kernel.Device // nil until Serve
	log     *slog.Logger
	logRate *rate.Limiter

	nodes    *nodeTable
	subtree  *subtree // nil if the mount shows the whole cluster
	files    handleTable[*file]
	listings handleTable[*listing]
	requests *requestTable
	callers  *callerCache
	// directories holds the attributes that this mount's changes left them with.
	// The kernel asks for them after each one, to check the next one's permission.
	directories *expiringCache[uint64, *rpc.Attr]
	statx       *statxCache
	retries     *retryTable
	metrics     *metrics

	background sync.WaitGroup
}

// New returns a file system that must be closed.
func New(c *client.Client, about About, log *slog.Logger) *FS {
	return &FS{
		RawFileSystem: fuse.NewDefaultRawFileSystem(),
		client:        c,
		about:         about,
		log:           log,
		logRate:       rate.NewLimiter(10, 100),
		nodes:         newNodeTable(),
		requests:      newRequestTable(),
		callers:       newCallerCache(),
		directories:   newExpiringCache[uint64, *rpc.Attr](cacheTime),
		retries:       newRetryTable(),
		metrics:       newMetrics(),
		statx:         newStatxCache(),
	}
}

// Serve answers the requests of a mount's FUSE device, until the kernel has let go of the
// mount. The arguments are as for kernel.NewDevice and kernel.Serve.
func (fs *FS) Serve(fd int, connection string, ready func()) {
	fs.device = kernel.NewDevice(fd, connection, fs.warnOfNotifier)
	var served kernel.FileSystem = fs
	if fs.subtree != nil {
		served = subtreeFS{fs}
	}
	if err := kernel.Serve(fs.device, served, fs.mountOptions(), ready); err != nil {
		fs.log.Error("cannot read the kernel's requests", "error", err)
	}
}

// mountOptions returns the options that the file system needs to keep its promises.
// It also needs default_permissions, which package mount gives.
func (fs *FS) mountOptions() *fuse.MountOptions {
	return &fuse.MountOptions{
		MaxWrite:             kernel.MaxTransfer,
		MaxBackground:        64,
		EnableAcl:            fs.kernelKnowsACLs(),
		EnableLocks:          true,
		EnableSymlinkCaching: true,
		ExtraCapabilities:    fuse.CAP_ATOMIC_O_TRUNC | fuse.CAP_HANDLE_KILLPRIV_V2 | fuse.CAP_DIRECT_IO_ALLOW_MMAP | fuse.CAP_EXPORT_SUPPORT | fuse.CAP_DONT_MASK,
		DisabledCapabilities: fuse.CAP_PASSTHROUGH,
		Logger:               slog.NewLogLogger(fs.log.Handler(), slog.LevelDebug),
		PanicHandler:         fs.panicked,
	}
}

func (fs *FS) panicked(cause any) fuse.Status {
	fs.log.Error("a request failed on a bug in dfs: please report it", "panic", cause, "stack", string(debug.Stack()))
	return fuse.EIO
}

// WriteBack has the kernel send what programs have stored through shared
// mappings. Call it before unmounting. If ctx ends, waiting requests fail.
func (fs *FS) WriteBack(ctx context.Context) {
	defer context.AfterFunc(ctx, fs.requests.abort)()
	for _, file := range fs.files.all() {
		if file.writable {
			fs.dropPages(file.node, 0, toEnd)
		}
	}
}

// Close fails the requests that are waiting, and commits and closes every file.
func (fs *FS) Close(ctx context.Context) error {
	fs.requests.close()
	var failures []error
	for _, file := range fs.files.removeAll() {
		failures = append(failures, file.CloseContext(client.WithCaller(ctx, file.opener)))
	}
	fs.background.Wait()
	return errors.Join(failures...)
}

// status turns an error into an errno. EIO says too little, so its cause is logged.
func (fs *FS) status(id uint64, err error) fuse.Status {
	status := fuse.Status(rpc.CodeOf(err).Errno())
	if status == fuse.EIO {
		fs.metrics.ioErrors.Inc()
		fs.warn("a call failed with an I/O error", id, err)
	}
	return status
}

// writeStatus is status for a change to a file's contents. It logs every refusal.
func (fs *FS) writeStatus(id uint64, err error) fuse.Status {
	status := fuse.Status(rpc.CodeOf(err).Errno())
	if status == fuse.EIO {
		fs.metrics.ioErrors.Inc()
	}
	if status != fuse.OK && status != fuse.EINTR {
		fs.metrics.refusals.Inc()
		fs.warn("a write was refused", id, err)
	}
	return status
}

func (fs *FS) warnOfNotifier(err error) {
	if fs.logRate.Allow() {
		fs.log.Warn("the mount drops cached pages itself: if it is killed meanwhile, it needs `umount -f`", "reason", err)
	}
}

func (fs *FS) warn(message string, id uint64, err error) {
	if fs.logRate.Allow() {
		fs.log.Warn(message, "path", fs.nodes.path(id), "reason", err)
	}
}
