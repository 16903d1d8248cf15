package namespace

import (
	"cmp"
	"fmt"

	"dfs/internal/access"
	"dfs/rpc"
)

func init() {
	handle((*txn).open)
	handle((*txn).checksum)
}

// maxLayout bounds the extents of a reply, each of which costs the server a token.
const maxLayout = 128

func (t *txn) open(request *rpc.Open) *rpc.Error {
	n, err := t.paths.resolve(request.GetRef())
	if err != nil {
		return err
	}
	t.reply.InTrash = n.snapshot == 0 && n.isRegular() && len(n.parents) > 0 && t.tree.links(n) == 0
	t.reply.Leased = n.snapshot == 0 && t.isBeingWritten(n)
	return t.openInode(request.GetRef(), n, access.Rights(request.GetAccess()), request.GetOffset(), request.GetMaxExtents())
}

func (t *txn) openInode(ref *rpc.Ref, n *inode, rights access.Rights, offset uint64, maxExtents uint32) *rpc.Error {
	writing := rights&access.Write != 0
	if writing && n.snapshot != 0 {
		return errReadOnly()
	}
	if writing && n.immutable {
		return n.mustBeMutable()
	}
	if err := t.caller.require(n, rights); err != nil {
		return err
	}
	t.reply.Attr = t.attrAt(ref, n)
	if !n.isRegular() {
		return nil
	}
	if writing {
		t.reply.QuotaRoom, t.reply.Overwrite = t.quotas.room(n), t.mayOverwrite(n)
	}
	if t.caller.may(n, access.Write) || t.mayReadBytes(n) {
		t.reply.Layout = t.layoutUpTo(n, offset, min(cmp.Or(maxExtents, maxLayout), maxLayout))
	}
	return nil
}

// mayReadBytes says whether the caller may have tokens that read a file. The owner always may,
// because it may have opened the file before a chmod.
func (t *txn) mayReadBytes(file *inode) bool {
	return t.caller.ownsOrMay(file, access.Read)
}

// layout lists a file's extents from an offset on. It has locations only if the caller may
// read the file. The server adds a token to each location.
func (t *txn) layout(file *inode, offset uint64) *rpc.Layout {
	return t.layoutUpTo(file, offset, maxLayout)
}

func (t *txn) layoutUpTo(file *inode, offset uint64, maxExtents uint32) *rpc.Layout {
	layout := &rpc.Layout{Start: min(offset, file.size), End: file.size}
	located := t.mayReadBytes(file)
	for p := range t.extents.walk(file.pieces, offset) {
		if len(layout.Extents) == int(maxExtents) {
			layout.End = p.offset
			break
		}
		layout.Start = min(layout.Start, p.offset)
		layout.Extents = append(layout.Extents, &rpc.Extent{Offset: p.offset, Length: p.length, Block: p.id, BlockOffset: p.blockOffset, Crc: p.crc})
		if located {
			b, _ := t.loadBlock(p.id)
			layout.Locations = append(layout.Locations, &rpc.Location{BlockLength: b.length, Coding: b.coding.export()})
		}
	}
	return layout
}

func (t *txn) checksum(request *rpc.Checksum) *rpc.Error {
	file, err := t.paths.resolve(request.GetRef())
	if err != nil {
		return err
	}
	t.reply.Attr = t.attr(file)
	t.reply.Crc, err = t.checksumOf(file)
	return err
}

func (t *txn) checksumOf(file *inode) (uint32, *rpc.Error) {
	if err := file.mustBeRegular(); err != nil {
		return 0, err
	}
	return checksumOf(file.pieces, file.size), t.caller.require(file, access.Read)
}

func getChecksum(t *txn, n *inode) (string, *rpc.Error) {
	if !n.isRegular() {
		return "", nil
	}
	sum, err := t.checksumOf(n)
	return fmt.Sprintf("%08x", sum), err
}
