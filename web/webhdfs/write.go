package webhdfs

import (
	"net/http"
	"strconv"

	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/gateway"
	"dfs/gateway/hadoop"
	"dfs/rpc"
)

// A CREATE gives the file its name only when all of it is safe, with one
// exception. Hadoop's own code creates a stream and then, before it writes, sets
// the file's mode or replication, or renames it. So for that client a free name
// gets an empty file in the first step, and the second appends to it by its
// inode. For every client, a file that is being replaced stays until the upload is complete.

// fromHadoop recognises WebHdfsFileSystem, which alone sends this header.
func (r *request) fromHadoop() bool { return r.http.Header.Get("X-Hadoop-Accept-EZ") != "" }

// setFileID makes the second step find a file by its inode, even if it is renamed meanwhile.
func (r *request) setFileID(attr *rpc.Attr) {
	r.values.Set("fileid", strconv.FormatUint(attr.Inode, 10))
}

func (r *request) uploadOptions() gateway.UploadOptions {
	options := gateway.UploadOptions{
		Overwrite: r.overwrite || r.hasCreateFlag("OVERWRITE"), Parents: r.createParent,
		Replication: uint32(r.replication),
	}
	options.Mode, options.Umask = r.newMode(0o666)
	options.BlockSize = hadoop.BlockSize(r.blockSize)
	return options
}

func (r *request) create() (err error) {
	switch {
	case !r.isSecondStep():
		return r.redirectCreate()
	case r.fileID != 0:
		err = r.append()
	default:
		err = r.server.Uploads.Create(r.ctx, r.path, r.http.Body, r.uploadOptions())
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
	old, err := r.server.Uploads.CheckCreate(r.ctx, r.path, options)
	if err != nil {
		return err
	}
	base, err := r.server.Datanodes.Choose(r.ctx, r.http, nil, r.items("excludedatanodes"))
	if err != nil {
		return err
	}
	if old == nil && r.fromHadoop() && options.Appendable() {
		made, err := r.server.Uploads.CreateEmpty(r.ctx, r.path, options)
		if err == nil {
			r.setFileID(made)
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
		return r.server.Leases.Append(r.ctx, ref, r.http.Body)
	}
	info, err := r.dfs.Stat(r.ctx, r.path)
	if err != nil {
		return err
	}
	attr, layout, err := r.fs.Locate(r.ctx, ref, unix.W_OK, uint64(max(info.Size()-1, 0)))
	if err != nil {
		return err
	}
	if r.fromHadoop() {
		r.setFileID(attr)
	}
	return r.redirect(layout)
}

func (r *request) truncate() error {
	if r.newLength == unset {
		return r.missing("newlength")
	}
	if err := r.server.Leases.Truncate(r.ctx, r.path, r.newLength); err != nil {
		return err
	}
	return r.replyBoolean(true, nil) // HDFS answers false while a block recovers, which dfs never needs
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
