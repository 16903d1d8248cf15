package webhdfs

import (
	"net/http"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/rpc"
	"dfs/web"
)

// A CREATE gives the file its name only when all of it is safe, with one
// exception. Hadoop's own code creates a stream and then, before it writes, sets
// the file's mode or replication, or renames it. So for that client a free name
// gets an empty file in the first step, and the second appends to it by its
// number. A file that is being replaced stays until the end for every client.

// fromHadoop recognises WebHdfsFileSystem, which alone sends this header.
func (r *request) fromHadoop() bool { return r.http.Header.Get("X-Hadoop-Accept-EZ") != "" }

// pin has the second step go to this very file, whatever has become of its name.
func (r *request) pin(attr *rpc.Attr) { r.values.Set("fileid", strconv.FormatUint(attr.Inode, 10)) }

// The bounds of block_size.
const minBlockSize, maxBlockSize = 1 << 20, 2 << 30

func (r *request) uploadOptions() web.UploadOptions {
	options := web.UploadOptions{
		Overwrite: r.overwrite || slices.Contains(r.items("createflag"), "OVERWRITE"), Parents: r.createParent,
		Mode: r.mode(0o644), Replication: uint32(r.replication),
	}
	if r.blockSize != 0 { // to a program it is only a hint
		options.BlockSize = uint64(min(max(r.blockSize, minBlockSize), maxBlockSize))
	}
	return options
}

func (r *request) create() (err error) {
	switch {
	case !r.isSecondStep():
		return r.redirectCreate()
	case r.fileID != 0:
		err = r.append()
	default:
		err = r.site.Upload(r.ctx, r.path, r.http.Body, r.uploadOptions())
	}
	if err != nil {
		return err
	}
	r.writer.Header().Set("Location", r.scheme()+"://"+r.http.Host+escape(r.path))
	r.writer.WriteHeader(http.StatusCreated)
	return nil
}

// scheme is how Hadoop names this file system.
func (r *request) scheme() string {
	if r.http.TLS != nil {
		return "swebhdfs"
	}
	return "webhdfs"
}

func (r *request) redirectCreate() error {
	options := r.uploadOptions()
	old, err := r.site.CheckUpload(r.ctx, r.path, options)
	if err != nil {
		return err
	}
	base, err := r.site.Datanode(r.ctx, r.http, nil, r.items("excludedatanodes"))
	if err != nil {
		return err
	}
	if old == nil && r.fromHadoop() && options.Mode&syscall.S_IWUSR != 0 {
		made, err := r.call(&rpc.Request{Op: &rpc.Request_Create{Create: &rpc.Create{
			Ref: client.LinkRef(r.path), Mode: syscall.S_IFREG | options.Mode, Exclusive: true,
			Parents: options.Parents, Replication: options.Replication, BlockSize: options.BlockSize,
		}}})
		if err == nil {
			r.pin(made.Attr)
		} else if rpc.CodeOf(err) != rpc.Code_EXISTS || !options.Overwrite {
			return err
		}
	}
	return r.redirectTo(base)
}

func (r *request) append() error {
	ref := client.PathRef(r.path)
	if r.isSecondStep() {
		if r.fileID != 0 {
			ref = &rpc.Ref{Inode: uint64(r.fileID)}
		}
		return r.site.Append(r.ctx, ref, r.http.Body)
	}
	info, err := r.dfs.Stat(r.ctx, r.path)
	if err != nil {
		return err
	}
	found, err := r.locate(ref, unix.W_OK, uint64(max(info.Size()-1, 0)))
	if err != nil {
		return err
	}
	if r.fromHadoop() {
		r.pin(found.Attr)
	}
	return r.redirect(found.Layout)
}

func (r *request) truncate() error {
	if r.newLength == unset {
		return r.missing("newlength")
	}
	if err := r.site.Truncate(r.ctx, r.path, r.newLength); err != nil {
		return err
	}
	return r.replyBoolean(true) // there is never a recovery to wait for
}

func (r *request) concat() (err error) {
	sources := r.items("sources")
	if len(sources) == 0 {
		return r.missing("sources")
	}
	for i, source := range sources {
		if sources[i], err = absolute("sources", source); err != nil {
			return err
		}
	}
	return r.dfs.Concat(r.ctx, r.path, sources...)
}
