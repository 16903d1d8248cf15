package store

import (
	"errors"
	"io/fs"
	"slices"
	"syscall"

	"dfs/rpc"
)

// minSend is the least that is worth sendfile's extra system call.
const minSend = 32 << 10

// replica is what a volume holds under a name, at one moment.
type replica struct {
	volume *volume // nil if no disk has it
	key    Key
	entry
	length uint32
	run    run // from the chunk that was asked about; empty if no run has it
}

func (v *volume) lookup(key Key, offset uint32) replica {
	v.mu.Lock()
	defer v.mu.Unlock()
	e, known := v.index.entries[key]
	if !known || e.state == rpc.Replica_GONE || v.err() != nil {
		return replica{key: key, entry: entry{state: rpc.Replica_GONE}}
	}
	runs := v.index.runs(key, &e)
	found := replica{volume: v, key: key, entry: e, length: lengthOf(runs)}
	if i := runAfter(runs, offset); i < len(runs) && runs[i].offset <= offset {
		found.run = runs[i].from(floorChunk(offset))
	}
	return found
}

// better chooses between two disks' replicas of one name, as after a failed disk
// has come back. Whole replicas agree in their bytes; of shards, the newer is right.
func (r replica) better(other replica) bool {
	switch {
	case r.volume == nil || other.volume == nil:
		return r.volume != nil
	case r.key.Shard == 0 && r.state != other.state:
		return r.state == rpc.Replica_GOOD
	case r.key.Shard == 0 && r.length != other.length:
		return r.length > other.length
	}
	return r.serial > other.serial
}

func (s *Store) lookup(key Key, offset uint32) replica {
	best := replica{key: key, entry: entry{state: rpc.Replica_GONE}}
	for _, v := range s.all() {
		if found := v.lookup(key, offset); found.better(best) {
			best = found
		}
	}
	return best
}

// locate finds the start of a range, which must not be empty, and cuts its run
// to at most size bytes.
func (s *Store) locate(key Key, offset, end uint64, size int) (replica, error) {
	r := s.lookup(key, uint32(offset))
	switch {
	case r.volume == nil:
		return r, rpc.Errorf(rpc.Code_NO_REPLICA, "there is no replica of %v here", key)
	case r.state == rpc.Replica_CORRUPT && (r.run.end == 0 || end > uint64(r.length)):
		return r, rpc.Errorf(rpc.Code_CORRUPT, "the replica of %v has lost bytes after offset %d", key, offset)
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
func (s *Store) Read(key Key, offset, end uint64, buffer []byte, p *rpc.Packet) error {
	return s.read(key, offset, end, buffer, p, false)
}

// ReadVerified is Read for a caller that uses the bytes itself.
func (s *Store) ReadVerified(key Key, offset, end uint64, buffer []byte, p *rpc.Packet) error {
	return s.read(key, offset, end, buffer, p, true)
}

func (s *Store) read(key Key, offset, end uint64, buffer []byte, p *rpc.Packet, verify bool) error {
	for {
		r, err := s.locate(key, offset, end, len(buffer))
		if err != nil {
			return err
		}
		read := func() error { return r.read(offset, end, buffer, p, verify) }
		if read() == nil {
			return nil
		}
		// The file may have been removed between the lookup and the read.
		if now := r.volume.lookup(key, uint32(offset)); now.serial == r.serial && now.run.pack == r.run.pack {
			return r.volume.judge(key, r.serial, read)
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

// judge tries a failed read once more. If that shows damage, the replica is corrupt.
func (v *volume) judge(key Key, serial uint64, read func() error) error {
	err := read()
	if rpc.CodeOf(err) != rpc.Code_CORRUPT && !errors.Is(err, syscall.EIO) && !errors.Is(err, syscall.EBADMSG) && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := v.checkMarker(); err != nil {
		return err
	}
	if now := v.lookup(key, 0); now.serial == serial && now.state == rpc.Replica_GOOD {
		v.logger.Warn("corrupt replica", "replica", key, "disk", v.path, "error", err)
		mark := record{key: key, serial: serial, kind: kindCorrupt}
		if v.commit(change{record: mark}) != nil {
			v.mu.Lock()
			v.index.apply(0, mark)
			v.mu.Unlock()
		}
		v.changed(key)
	}
	return rpc.Errorf(rpc.Code_CORRUPT, "the replica of %v on %s is corrupt: %v", key, v.path, err)
}

// Send sends the first whole chunks of a range as a packet, with sendfile, and
// returns how many bytes that was. It returns 0 where Read is the better way.
//
// A replica's own file is sent only if cache is set: filling the page cache costs
// several times what a direct read does, and pays only if others read there too.
func (s *Store) Send(conn *rpc.BlockConn, key Key, offset, end uint64, cache bool, p *rpc.Packet) (int, error) {
	if offset%chunkSize != 0 || end-offset < minSend || !conn.CanSendFile() {
		return 0, nil
	}
	r, err := s.locate(key, offset, end, rpc.MaxPacket)
	if uint64(r.run.end) > end {
		r.run.end = floorChunk(uint32(end))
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
	p.Data, p.Last = nil, uint64(r.run.end) == end
	return length, conn.SendFile(p, file, int64(position), length)
}

// Verify reads a whole replica, and marks it corrupt if it is. It calls pace
// after each read with the number of bytes, and stops if that fails.
func (s *Store) Verify(key Key, buffer []byte, pace func(int) error) error {
	checked := s.lookup(key, 0)
	var p rpc.Packet
	for offset, end := uint64(0), uint64(checked.length); offset < end; offset += uint64(len(p.Data)) {
		if err := s.ReadVerified(key, offset, end, buffer, &p); err != nil {
			return err
		}
		if err := pace(len(p.Data)); err != nil {
			return err
		}
	}
	if checked.state != rpc.Replica_GOOD || len(s.all()) == 1 {
		return nil
	}
	c := s.claims.lock(key)
	defer s.claims.unlock(c)
	if c.writer != nil || s.lookup(key, 0).serial != checked.serial {
		return nil
	}
	return s.removeExcept(checked.volume, key)
}
