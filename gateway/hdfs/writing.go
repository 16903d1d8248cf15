package hdfs

import (
	"cmp"
	"os"
	"path"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/gateway"
	"dfs/gateway/hadoop"
	"dfs/gateway/hdfs/wire"
	"dfs/internal/random"
	"dfs/rpc"
)

// A pipeline has the gateway under two names. When its connection breaks, Java gives up the
// first, and goes on with the second. It then asks for one more, if it believes that the file has
// pipelineReplication. The file's real replication has nothing to do with either number.
const (
	pipelineLength      = 2
	pipelineReplication = 3
)

func (c *call) holder(name string) holderKey { return holderKey{c.account.Uid, name} }

// startWriting gives a program a file that has been opened for it.
func (c *call) startWriting(name string, f *client.File, path string) (*wire.FileStatus, error) {
	w, err := c.writers.start(c.ctx, c.holder(name), f, path, 0)
	if err != nil {
		return nil, err
	}
	return c.writerStatus(w), nil
}

func (c *call) writerStatus(w *writer) *wire.FileStatus {
	status := c.fileStatus("", w.file.Attr())
	status.Id, status.Replication = new(uint64(w.id)), new(uint32(pipelineReplication))
	*status.BlockSize -= *status.BlockSize % hadoop.BytesPerChecksum // or Java refuses to write
	return status
}

func (c *call) create(r *wire.CreateRequest) (*wire.StatusReply, error) {
	name, options := c.path(r.GetPath()), appending
	options.Mode, options.Umask = modeOf(r.Masked, r.Unmasked)
	options.Parents, options.Replication, options.BlockSize = r.GetParents(), r.GetReplication(), hadoop.BlockSize(r.GetBlockSize())
	if err := c.writers.checkRoom(c.holder(r.GetWriter())); err != nil { // before a file is made or replaced
		return nil, err
	}
	if r.GetFlags()&mayBeMissing == 0 {
		if _, err := c.Client.Stat(c.ctx, name); err != nil {
			return nil, err
		}
	}
	exclusive := options
	exclusive.Flag |= os.O_CREATE | os.O_EXCL
	f, err := c.Client.OpenAt(c.ctx, client.LinkRef(name), exclusive)
	if rpc.CodeOf(err) == rpc.Code_EXISTS && r.GetFlags()&mayExist != 0 {
		f, err = c.replace(name, options)
	}
	if err != nil {
		return nil, err
	}
	status, err := c.startWriting(r.GetWriter(), f, name)
	return &wire.StatusReply{Status: status}, err
}

// replace makes a new file in the place of one that goes to the trash. The name never means no file.
func (c *call) replace(name string, options client.OpenOptions) (*client.File, error) {
	if _, err := c.uploads.CheckCreate(c.ctx, name, gateway.UploadOptions{Overwrite: true}); err != nil {
		return nil, err
	}
	options.Flag, options.Parents = options.Flag|unix.O_TMPFILE, false
	f, err := c.Client.OpenAt(c.ctx, client.PathRef(path.Dir(name)), options)
	if err != nil {
		return nil, err
	}
	if _, err := c.Client.ByRef().Link(c.ctx, &rpc.Link{From: client.InodeRef(f.Attr()), To: client.LinkRef(name), Replace: true}); err != nil {
		_ = f.Close() // deletes it
		return nil, err
	}
	return f, nil
}

// openToAppend opens a regular file.
func (c *call) openToAppend(name string) (*client.File, error) {
	f, err := c.Client.OpenAt(c.ctx, client.PathRef(name), appending)
	if err == nil && f.Attr().Mode&syscall.S_IFMT != syscall.S_IFREG {
		_ = f.Close()
		err = &rpc.Error{Code: rpc.Code_IS_DIRECTORY}
	}
	return f, asNotAFile(err)
}

// append gives the program no last block. It then starts a new one, at the end of the file.
func (c *call) append(r *wire.AppendRequest) (*wire.AppendReply, error) {
	name := c.path(r.GetPath())
	f, err := c.openToAppend(name)
	if err != nil {
		return nil, err
	}
	status, err := c.startWriting(r.GetWriter(), f, name)
	return &wire.AppendReply{Status: status}, err
}

// writerOf finds a writer by the block or the file that a request names. Some clients give only the path.
func (c *call) writerOf(writer, name string, file uint64, block *wire.Block) (*writer, error) {
	id, key := fileID(file), c.holder(writer)
	name = c.path(name)
	if block != nil {
		named, err := parseBlockName(block)
		if err != nil {
			return nil, err
		}
		id = named.file
	}
	if id == 0 {
		if id = c.writers.idAt(key, name); id == 0 {
			return nil, errLeaseLost("it does not have the file open")
		}
	}
	return c.writers.find(c.ctx, key, id)
}

// checkEnd fails unless a file ends where the program believes that it does. The block may be nil.
func checkEnd(w *writer, last *wire.Block) error {
	name, err := parseBlockName(last)
	if last == nil || err != nil {
		return nil // writerOf has refused a bad block
	}
	if size, expected := w.size(), name.start+last.GetLength(); size != expected {
		return rpc.Errorf(rpc.Code_CONFLICT, "the file has %d bytes, and its writer believes that it has %d", size, expected)
	}
	return nil
}

func (c *call) pipelineReply(w *writer, name blockName, length uint64, nodes []*wire.Datanode) *wire.BlockReply {
	return &wire.BlockReply{Block: locatedBlock(name, length, c.token(&wire.Ticket{Writer: &w.holder.key.name}), nodes)}
}

func (c *call) pipeline() (nodes []*wire.Datanode) {
	for i := range pipelineLength {
		nodes = append(nodes, c.ownNode(uint64(i+1)))
	}
	return nodes
}

// addBlock only names the end of the file. The client chooses the real blocks, and their datanodes.
func (c *call) addBlock(r *wire.AddBlockRequest) (*wire.BlockReply, error) {
	w, err := c.writerOf(r.GetWriter(), r.GetPath(), r.GetFile(), r.Previous)
	if err == nil {
		err = checkEnd(w, r.Previous)
	}
	if err != nil {
		return nil, err
	}
	return c.pipelineReply(w, blockName{file: w.id, start: w.size()}, 0, c.pipeline()), nil
}

// resumeBlock answers a program whose transfer has failed. It hears why here, if the writer cannot go on.
func (c *call) resumeBlock(writer string, block *wire.Block, nodes []*wire.Datanode) (*wire.BlockReply, error) {
	name, err := parseBlockName(block)
	if err != nil {
		return nil, err
	}
	w, err := c.writers.find(c.ctx, c.holder(writer), name.file)
	if err != nil {
		return nil, err
	}
	return c.pipelineReply(w, name, block.GetLength(), nodes), nil
}

func (c *call) renewBlock(r *wire.RenewBlockRequest) (*wire.BlockReply, error) {
	return c.resumeBlock(r.GetWriter(), r.Block, c.pipeline())
}

func (c *call) addNode(r *wire.AddNodeRequest) (*wire.BlockReply, error) {
	return c.resumeBlock(r.GetWriter(), r.Block, append(slices.Clip(r.Nodes), c.ownNode(random.ID())))
}

func (c *call) sync(r *wire.SyncRequest) (*wire.Empty, error) {
	w, err := c.writerOf(r.GetWriter(), r.GetPath(), r.GetFile(), nil)
	if err != nil {
		return nil, err
	}
	return done(w.flush())
}

func (c *call) complete(r *wire.CompleteRequest) (*wire.BoolReply, error) {
	w, err := c.writerOf(r.GetWriter(), r.GetPath(), r.GetFile(), r.Last)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(checkEnd(w, r.Last), c.writers.close(w)); err != nil {
		return nil, err
	}
	if err := c.Client.Settle(c.ctx); err != nil { // so that every machine finds the file closed
		return nil, err
	}
	if w.file.AttrAtRelease(c.ctx).Links == 0 {
		return nil, rpc.Errorf(rpc.Code_STALE, "it was deleted or replaced while it was being written")
	}
	return boolean(true, nil)
}

func (c *call) renewLease(r *wire.RenewLeaseRequest) (*wire.Empty, error) {
	c.writers.renew(c.holder(r.GetWriter()))
	return done(nil)
}

// recoverLease always answers that the file is closed, because dfs has no blocks to recover.
func (c *call) recoverLease(r *wire.PathRequest) (*wire.BoolReply, error) {
	return boolean(true, asNotAFile(c.writers.recover(c.ctx, c.ref(r.GetPath()))))
}

func (c *call) isClosed(r *wire.PathRequest) (*wire.BoolReply, error) {
	leased, attr, err := c.Client.IsLeased(c.ctx, c.ref(r.GetPath()))
	if err == nil && attr.Mode&syscall.S_IFMT != syscall.S_IFREG {
		err = &rpc.Error{Code: rpc.Code_IS_DIRECTORY}
	}
	return boolean(!leased, asNotAFile(err))
}

// truncate is a writer for a moment, so that it is refused while the file has another.
func (c *call) truncate(r *wire.TruncateRequest) (*wire.BoolReply, error) {
	name := c.path(r.GetPath())
	f, err := c.openToAppend(name)
	if err != nil {
		return nil, err
	}
	w, err := c.writers.start(c.ctx, c.holder(""), f, name, 0)
	if err != nil {
		return nil, err
	}
	err = gateway.Shorten(c.ctx, f, r.GetLength())
	return boolean(true, cmp.Or(err, c.writers.close(w), c.Client.Settle(c.ctx)))
}

func (c *call) concat(r *wire.ConcatRequest) (*wire.Empty, error) {
	target, sources := c.path(r.GetPath()), make([]string, len(r.Sources))
	for i, source := range r.Sources {
		sources[i] = c.path(source)
	}
	if len(sources) == 0 {
		return nil, rpc.Errorf(rpc.Code_INVALID, "there are no files to add to it")
	}
	return done(asMissing(c.Client.Concat(c.ctx, target, sources...)))
}
