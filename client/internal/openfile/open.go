package openfile

import (
	"context"
	"maps"
	"os"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"dfs/client/internal/session"
	"dfs/rpc"
)

// Options says how a file is opened. client.OpenOptions converts to it, and describes the fields.
type Options struct {
	Flag          int
	Execute       bool
	Name          *rpc.Ref
	Inode         uint64
	KeepLease     bool
	OwnerMayWrite bool
	Mode          uint32
	Umask         uint32
	Parents       bool
	Replication   uint32
	BlockSize     uint64
}

func (o Options) has(flag int) bool { return o.Flag&flag == flag }
func (o Options) reads() bool       { return o.Flag&syscall.O_ACCMODE != os.O_WRONLY }
func (o Options) writes() bool      { return o.Flag&syscall.O_ACCMODE != os.O_RDONLY }

func (o Options) access() (access uint32) {
	if o.Execute {
		access = unix.X_OK
	} else if o.reads() {
		access = unix.R_OK
	}
	if o.writes() || o.has(os.O_TRUNC) {
		access |= unix.W_OK
	}
	return access
}

// Open opens a file as it is now.
func (t *Table) Open(ctx context.Context, ref *rpc.Ref, options Options) (*Descriptor, error) {
	open := t.openExisting
	if options.has(os.O_CREATE) || options.has(unix.O_TMPFILE) {
		open = t.create
	}
	d, err := open(ctx, ref, options)
	if err != nil {
		return nil, rpc.AsError(err)
	}
	if d.created || d.fileType != syscall.S_IFREG {
		return d, nil
	}
	if options.access()&unix.W_OK != 0 && d.Attr().Size == 0 {
		err = t.creates.await(ctx)
	}
	if err == nil && options.has(os.O_TRUNC) {
		err = d.clear(ctx, true)
	}
	if err != nil {
		_ = d.Close(ctx) // it has written nothing
		return nil, rpc.AsError(err)
	}
	return d, nil
}

// askToOpen checks the caller's rights. It cannot leave that to the lease, which the session may have for another caller.
func (t *Table) askToOpen(ctx context.Context, ref *rpc.Ref, options Options) (*rpc.Reply, error) {
	ask := func(access uint32) (*rpc.Reply, error) {
		return t.doCached(ctx, &rpc.Request{Op: &rpc.Request_Open{Open: &rpc.Open{Ref: ref, Access: access}}})
	}
	reply, refusal := ask(options.access())
	caller := session.CallerOf(ctx)
	if !options.OwnerMayWrite || caller == nil || rpc.CodeOf(refusal) != rpc.Code_ACCESS_DENIED {
		return reply, refusal
	}
	reply, err := ask(options.access() &^ unix.W_OK)
	if err == nil && reply.Attr.Uid != caller.Uid {
		return nil, refusal
	}
	return reply, err
}

func (t *Table) openExisting(ctx context.Context, ref *rpc.Ref, options Options) (*Descriptor, error) {
	reply, err := t.askToOpen(ctx, ref, options)
	if err != nil {
		return nil, err
	}
	if options.Inode != 0 && options.Inode != reply.Attr.Inode {
		return nil, rpc.Errorf(rpc.Code_STALE, "the name now means another file")
	}
	d, err := t.newDescriptor(ref, options, reply)
	// Copying an old version onto its file makes another version, and that may expire this one.
	if err == nil && reply.InTrash && options.reads() && t.hasLevel(2) {
		d.inode.held.Store(true)
		t.session.Post(ctx, &rpc.Request{Op: &rpc.Request_Hold{Hold: &rpc.Hold{Ref: d.Ref()}}})
	}
	return d, err
}

func (t *Table) create(ctx context.Context, ref *rpc.Ref, options Options) (*Descriptor, error) {
	create := &rpc.Create{
		Ref: ref, Mode: syscall.S_IFREG | options.Mode&^syscall.S_IFMT, Access: options.access(),
		Exclusive: options.has(os.O_EXCL), Unnamed: options.has(unix.O_TMPFILE), Lease: options.writes(),
		Umask: options.Umask, Parents: options.Parents, Replication: options.Replication, BlockSize: options.BlockSize,
	}
	background := t.workers.ctx
	lease, done := t.newLease(ctx), t.creates.begin()
	call := t.session.Start(ctx, t.createRequest(ctx, create))
	open := func(reply *rpc.Reply) (*Descriptor, error) {
		d, err := t.newDescriptor(ref, options, reply)
		if err != nil || !reply.Created {
			return d, err
		}
		if create.Unnamed {
			d.inode.held.Store(true)
		}
		if create.Lease && d.inode.lockChanges(background) == nil {
			d.useLeaseFromOpen(lease, reply)
			d.inode.unlockChanges()
		}
		return d, nil
	}
	reply, err := call.Wait(ctx)
	if err != nil && ctx.Err() != nil {
		call.Abandon()
		t.workers.spawn(func() { // the file may still be made, and must not stay leased
			defer done()
			if reply, err := call.Wait(background); err == nil {
				if d, err := open(reply); err == nil {
					_ = d.Close(background)
				}
			}
		})
		return nil, err
	}
	defer done()
	if err != nil {
		return nil, err
	}
	return open(reply)
}

func (t *Table) newDescriptor(ref *rpc.Ref, options Options, reply *rpc.Reply) (*Descriptor, error) {
	fileType := reply.Attr.Mode & syscall.S_IFMT
	switch {
	case fileType == syscall.S_IFLNK:
		return nil, rpc.Errorf(rpc.Code_SYMLINK_LOOP, "it is a symbolic link")
	case fileType == syscall.S_IFDIR && (options.access()&unix.W_OK != 0 || options.has(os.O_CREATE)):
		return nil, &rpc.Error{Code: rpc.Code_IS_DIRECTORY}
	case options.writes():
		if err := protectionError(reply.Attr, options.has(os.O_APPEND)); err != nil {
			return nil, err
		}
	}
	if options.Name == nil && len(ref.GetPath()) > 0 {
		options.Name = ref
	}
	n := t.findOrAdd(reply.Attr)
	d := &Descriptor{
		inode: n, options: options, fileType: fileType, created: reply.Created, directories: reply.Directories,
		readAhead: readAhead{inode: n}, appends: options.has(os.O_APPEND),
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.update(reply.Attr, reply.Layout)
	d.floor, d.ownFrom = n.size(), n.size()
	n.descriptors = append(n.descriptors, d)
	return d, nil
}

// pendingCreates tracks the creates whose lease is not yet recorded in an inode.
//
// Whoever opens an empty file for writing waits for them, because one of them may have
// made that file. If the opener took the lease and released it first, the creator would
// continue with a lease that no longer exists.
type pendingCreates struct {
	mu      sync.Mutex
	pending map[chan struct{}]bool // each is closed when its create is done
}

// begin registers a create. Call done once its lease is in the inode.
func (p *pendingCreates) begin() (done func()) {
	finished := make(chan struct{})
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pending == nil {
		p.pending = map[chan struct{}]bool{}
	}
	p.pending[finished] = true
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.pending, finished)
		close(finished)
	}
}

// await waits for the creates that have begun so far.
func (p *pendingCreates) await(ctx context.Context) error {
	p.mu.Lock()
	pending := slices.Collect(maps.Keys(p.pending))
	p.mu.Unlock()
	for _, finished := range pending {
		select {
		case <-finished:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
