package store

import (
	"errors"
	"io"
	"os"
	"slices"

	"dfs/internal/disk"
	"dfs/rpc"
	"dfs/rpc/crc"
)

// pack is a pack that is not yet sealed.
type pack struct {
	number   uint32
	file     disk.File
	size     int // how much was zero-filled
	end      int // where the next commit starts
	records  []record
	badPages int // that could not be read
}

// change is a record with its payload.
type change struct {
	record
	sums, data []byte
}

// zeros is short because a long write would make large folios in the page cache,
// which make each later small write and sync dearer.
var zeros [32 << 10]byte

// createPack makes a durable pack of zeros. Syncing a write within it then
// changes no metadata, which halves the cost.
func (v *volume) createPack(size int) (*pack, error) {
	p := &pack{number: v.log.lastPack.Add(1), size: size}
	path := v.pathOf(packName(p.number))
	var err error
	if p.file, err = v.fs.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL); err != nil {
		return nil, v.writeError(err)
	}
	for at := 0; at < size && err == nil; at += len(zeros) {
		_, err = p.file.WriteAt(zeros[:min(len(zeros), size-at)], int64(at))
	}
	if err = v.writeError(err); err == nil {
		err = v.sync(p.file)
	}
	if err == nil {
		err = v.syncDir(packsName)
	}
	if err != nil {
		_ = p.file.Close()
		_ = v.fs.Remove(path)
		return nil, err
	}
	return p, nil
}

// appendCommit encodes changes as the pack's next commit, and sets their positions.
func (p *pack) appendCommit(out []byte, diskID uint64, changes []change) []byte {
	for table := range slices.Chunk(changes, tableRecords) {
		start := len(out)
		out = append(out, zeros[:headerSize]...)
		position := p.end + len(out) + len(table)*recordSize
		for i := range table {
			table[i].position = uint32(position)
			table[i].sum = crc.Update(crc.Sum(table[i].sums), table[i].data)
			position += table[i].payloadSize()
			out = table[i].appendTo(out)
		}
		header{tableMagic, diskID, p.number, uint32(p.end + start), uint32(p.end), uint32(len(table))}.put(out[start:], out[start+headerSize:])
		for _, c := range table {
			out = append(append(out, c.sums...), c.data...)
		}
		out = append(out, zeros[:ceilPage(len(out))-len(out)]...)
	}
	return out
}

// seal ends a pack with its index, and closes it. That needs no sync, and may
// fail for want of space: a pack without a whole index is read by its tables.
func (v *volume) seal(p *pack) {
	out := make([]byte, 0, len(p.records)*recordSize+headerSize)
	for _, r := range p.records {
		out = r.appendTo(out)
	}
	header{indexMagic, v.id, p.number, uint32(p.end), 0, uint32(len(p.records))}.put(out[len(out):], out)
	out = out[:cap(out)]
	_, err := p.file.WriteAt(out, int64(p.end))
	if err == nil {
		err = p.file.Truncate(int64(p.end + len(out)))
	}
	_ = v.writeError(errors.Join(err, p.file.Close()))
	v.mu.Lock()
	v.sealed[p.number] = int64(p.end + len(out))
	v.mu.Unlock()
}

// readPack opens a pack and finds its records.
func (v *volume) readPack(number uint32) (p *pack, indexed bool, err error) {
	p = &pack{number: number}
	if p.file, err = v.fs.OpenFile(v.pathOf(packName(number)), os.O_RDWR); err != nil {
		return nil, false, err
	}
	size, err := p.file.Size()
	if err == nil {
		p.size = int(min(size, maxLength))
		if indexed = p.readIndex(v.id); !indexed {
			err = p.readTables(v.id)
		}
	}
	if err != nil {
		_ = p.file.Close()
		return nil, false, err
	}
	return p, indexed, nil
}

func (p *pack) readIndex(diskID uint64) (ok bool) {
	var head [headerSize]byte
	if p.size < headerSize || readAt(p.file, head[:], uint32(p.size-headerSize)) != nil {
		return false
	}
	h := parseHeader(head[:])
	length := int(h.count) * recordSize
	if h.magic != indexMagic || h.disk != diskID || h.pack != p.number || int(h.position)+length+headerSize != p.size {
		return false
	}
	raw := make([]byte, length)
	if readAt(p.file, raw, h.position) != nil {
		return false
	}
	p.records, ok = parseRecords(head[:], raw)
	return ok
}

// readTables looks at every page, so that a damaged table hides no later one.
func (p *pack) readTables(diskID uint64) error {
	contents, err := p.readAll()
	if err != nil {
		return err
	}
	var lastCommit uint32
	var earlier int // how many records come before the last commit
	for at := 0; at < len(contents); at += pageSize {
		page := contents[at : at+pageSize]
		h := parseHeader(page)
		if h.magic != tableMagic || h.disk != diskID || h.pack != p.number || int(h.position) != at || h.count > tableRecords {
			continue
		}
		records, ok := parseRecords(page, page[headerSize:][:h.count*recordSize])
		if !ok {
			continue
		}
		if h.commit != lastCommit {
			lastCommit, earlier = h.commit, len(p.records)
		}
		p.records = append(p.records, records...)
		p.end = at + pageSize
	}
	// Only the last commit can be torn. Damage to an earlier one is found by reading it.
	whole := slices.DeleteFunc(p.records[earlier:], func(r record) bool { return !r.intact(contents[:p.size]) })
	p.records = p.records[:earlier+len(whole)]
	for _, r := range p.records {
		p.end = max(p.end, min(len(contents), ceilPage(int(r.position)+r.payloadSize())))
	}
	return nil
}

// intact says whether the record's whole payload is in the pack's contents.
func (r record) intact(contents []byte) bool {
	end := int(r.position) + r.payloadSize()
	return end <= len(contents) && crc.Sum(contents[r.position:end]) == r.sum
}

// maxBadPages is how many unreadable pages of one pack are still damage, and not
// a failed disk.
const maxBadPages = 8

// readAll returns the pack in whole pages, with zeros for those that cannot be read.
func (p *pack) readAll() ([]byte, error) {
	contents := make([]byte, ceilPage(p.size))
	if p.size == 0 || readAt(p.file, contents[:p.size], 0) == nil {
		return contents, nil
	}
	for at := 0; at < p.size; at += pageSize {
		page := contents[at:min(at+pageSize, p.size)]
		if err := readAt(p.file, page, uint32(at)); err != nil {
			if p.badPages++; p.badPages > maxBadPages || p.badPages > 1 && p.badPages*pageSize >= p.size {
				return nil, err
			}
			clear(page)
		}
	}
	return contents, nil
}

// readAt fills buffer. A file that is too short is corrupt.
func readAt(file disk.File, buffer []byte, position uint32) error {
	n, err := file.ReadAt(buffer, int64(position))
	switch {
	case n == len(buffer):
		return nil
	case errors.Is(err, io.EOF):
		return rpc.Errorf(rpc.Code_CORRUPT, "a file has been cut short")
	}
	return err
}
