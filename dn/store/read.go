package store

import (
	"slices"
	"syscall"

	"dfs/rpc"
	"dfs/rpc/transport"
)

// minSend is the least that is worth sendfile's extra system call.
const minSend = 32 << 10

// Range is some of a replica's bytes. It must not be empty.
type Range struct {
	Key
	Offset, End uint64
	// Whole, unless it is 0, is the length that the replica must have. It tells a
	// shard from the one of the same number under another policy.
	Whole uint64
}

// locate finds the start of a range, and cuts its run to at most size bytes.
func (s *Store) locate(want Range, size int) (replica, error) {
	key, offset, end := want.Key, want.Offset, want.End
	r := s.lookup(key, uint32(offset))
	switch {
	case r.volume == nil:
		return r, rpc.Errorf(rpc.Code_NO_REPLICA, "there is no replica of %v here", key)
	case r.volume.pace.readsHang.Load():
		return r, r.volume.errHung()
	case r.state == rpc.Replica_CORRUPT && (r.run.end == 0 || end > uint64(r.length)):
		return r, rpc.Errorf(rpc.Code_CORRUPT, "the replica of %v has lost bytes after offset %d", key, offset)
	case want.Whole != 0 && want.Whole != uint64(r.length):
		return r, rpc.Errorf(rpc.Code_NO_REPLICA, "the %v that is here is of another policy", key)
	case offset >= end || end > uint64(r.length) || r.run.end == 0:
		return r, rpc.Errorf(rpc.Code_NO_REPLICA, "the replica of %v has %d bytes, not %d", key, r.length, end)
	}
	r.run.end = min(r.run.end, floorChunk(uint32(end)+chunkSize-1), r.run.offset+floorChunk(uint32(min(size, rpc.MaxPacket))))
	return r, nil
}

// place says where the bytes of the replica's run are.
func (r replica) place(direct bool) (id fileID, position uint32) {
	if r.run.inFile() {
		return fileID{key: r.key, serial: r.serial, direct: direct}, r.run.offset
	}
	return fileID{pack: r.run.pack}, r.run.data
}

func (r replica) readSums(p *rpc.Packet) error {
	size := int(sumsSize(r.run.end - r.run.offset))
	p.Offset, p.Sums = uint64(r.run.offset), slices.Grow(p.Sums[:0], size)[:size]
	return r.volume.readFile(fileID{pack: r.run.pack}, p.Sums, r.run.sums)
}

// Read makes p the first bytes of a range: as many as lie together and fit in
// buffer, which must come from package buffer. It reuses p.Sums.
//
// The checksums are those that the writer sent, so whoever uses the bytes must
// verify the packet. Where the range cuts a chunk, Read verifies it and sums the
// piece. A corrupt replica still gives the chunks that are sound.
func (s *Store) Read(want Range, buffer []byte, p *rpc.Packet) error {
	return s.read(want, buffer, p, false)
}

func (s *Store) read(want Range, buffer []byte, p *rpc.Packet, verify bool) error {
	for {
		r, err := s.locate(want, len(buffer))
		if err != nil {
			return err
		}
		read := func() error { return r.read(want.Offset, want.End, buffer, p, verify) }
		if read() == nil {
			return nil
		}
		// The file may have been removed between the lookup and the read.
		if now := r.volume.lookup(want.Key, uint32(want.Offset)); now.serial == r.serial && now.run.pack == r.run.pack {
			return r.volume.confirmDamage(want.Key, r.serial, read)
		}
	}
}

func (r replica) read(offset, end uint64, buffer []byte, p *rpc.Packet, verify bool) error {
	if err := r.readSums(p); err != nil {
		return err
	}
	p.Data = buffer[:r.run.end-r.run.offset]
	id, position := r.place(true)
	if err := r.volume.readFile(id, p.Data, position); err != nil {
		return err
	}
	end = min(end, uint64(r.run.end))
	cut := offset > p.Offset || end < uint64(r.run.end)
	if verify || cut {
		if err := p.Verify(); err != nil {
			return err
		}
	}
	if cut {
		trim(p, offset, end)
	}
	return nil
}

// trim cuts a verified packet within its first and last chunks.
func trim(p *rpc.Packet, offset, end uint64) {
	p.Offset, p.Data = offset, p.Data[offset-p.Offset:end-p.Offset]
	for i, piece := range rpc.Pieces(offset, p.Data) {
		if len(piece) < chunkSize {
			rpc.AppendSums(p.Sums[:i*rpc.SumSize], 0, piece)
		}
	}
}

// Send sends the first whole chunks of a range as a packet, with sendfile, and
// returns how many bytes that was. It returns 0 where Read is the better way, and
// on any error before the packet has begun, which Read will then look into.
//
// A replica's own file is sent only if cache is set: filling the page cache costs
// several times what a direct read does, and pays only if others read there too.
func (s *Store) Send(conn *transport.BlockConn, want Range, cache bool, p *rpc.Packet) (int, error) {
	if want.Offset%chunkSize != 0 || want.End-want.Offset < minSend || !conn.CanSendFile() {
		return 0, nil
	}
	r, err := s.locate(want, rpc.MaxPacket)
	if uint64(r.run.end) > want.End {
		r.run.end = floorChunk(uint32(want.End))
	}
	length := int(r.run.end - r.run.offset)
	if err != nil || length < minSend || r.run.inFile() && !cache {
		return 0, nil
	}
	id, position := r.place(false)
	h, err := r.volume.acquire(id)
	if err != nil {
		return 0, nil
	}
	defer r.volume.handles.release(h)
	file, ok := h.File.(syscall.Conn)
	if !ok || r.readSums(p) != nil {
		return 0, nil
	}
	p.Data, p.Last = nil, uint64(r.run.end) == want.End
	return length, conn.SendFile(p, file, int64(position), length)
}
