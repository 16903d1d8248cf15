package store

import (
	"encoding/binary"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"dfs/rpc"
	"dfs/rpc/crc"
)

// A disk's folder holds:
//
//	disk                          the marker: the format's version, and whose disk this is
//	packs/NUMBER                  the log
//	blocks/XX/BLOCK.SHARD.SERIAL  the bulk of each large replica
//	probe                         for a moment, while the disk is slow; it means nothing
//
// Numbers in names are hex, and those in files are little-endian.
//
// The log alone says what the disk holds. It is a set of records, in any order.
// Each names a replica and a serial, which tells apart the replicas that have had
// that name: only the records with the highest serial count. A record of bytes
// covers a range that starts at a chunk. Its payload is a CRC32C for each chunk
// and then the bytes from `split` on. The bytes before `split`, always whole
// chunks, are in the replica's own file, at their own offsets. An append repeats
// the replica's last chunk if that was partly filled.
//
// A pack is zero-filled, and then takes commits. A commit is one or more tables
// and one sync. A table starts on a fresh page: a header, the records that fit in
// that page, and their payloads. Sealing a pack ends it with an index, also on a
// fresh page: all its records again, and then a header. Either the tables or the
// index are enough to read the pack.
//
//	header  0 magic   4 CRC32C of the rest and of the records   8 disk id (8 bytes)
//	        16 pack   20 position of the table or index   24 position of the commit   28 count
//	record  0 block (8)   8 serial (8)   16 shard (2)   18 kind (2)
//	        20 offset   24 split   28 end   32 position of the payload   36 its CRC32C
//
// The disk's id is random and never leaves the node, so no user's bytes can pass
// for a table.
const (
	formatVersion = 1

	markerName = "disk"
	packsName  = "packs"
	blocksName = "blocks"

	tableMagic = "dfT1"
	indexMagic = "dfI1"

	pageSize     = 4096
	headerSize   = 32
	recordSize   = 40
	tableRecords = (pageSize - headerSize) / recordSize

	chunkSize = rpc.ChunkSize
	maxLength = 1 << 31
	maxShard  = 1<<16 - 1
)

type kind uint16

const (
	kindBytes   kind = 1
	kindCorrupt kind = 2
	kindDeleted kind = 3
)

type record struct {
	key                Key
	serial             uint64
	kind               kind
	offset, split, end uint32
	position, sum      uint32 // of the payload
}

func floorChunk(offset uint32) uint32 { return offset &^ (chunkSize - 1) }

func ceilPage(position int) int { return (position + pageSize - 1) &^ (pageSize - 1) }

// sumsSize returns the size of the checksums of length bytes that start at a chunk.
func sumsSize(length uint32) uint32 { return (length + chunkSize - 1) / chunkSize * rpc.SumSize }

func (r record) payloadSize() int { return int(sumsSize(r.end-r.offset)) + int(r.end-r.split) }

func (r record) valid() bool {
	if r.serial == 0 {
		return false
	}
	if r.kind != kindBytes {
		return (r.kind == kindCorrupt || r.kind == kindDeleted) && r.offset|r.split|r.end == 0
	}
	return r.offset <= r.split && r.split <= r.end && r.offset < r.end && r.end <= maxLength &&
		r.offset%chunkSize == 0 && r.split%chunkSize == 0
}

func (r record) appendTo(out []byte) []byte {
	out = binary.LittleEndian.AppendUint64(out, r.key.Block)
	out = binary.LittleEndian.AppendUint64(out, r.serial)
	return appendUint32s(out, r.key.Shard|uint32(r.kind)<<16, r.offset, r.split, r.end, r.position, r.sum)
}

func appendUint32s(out []byte, values ...uint32) []byte {
	for _, value := range values {
		out = binary.LittleEndian.AppendUint32(out, value)
	}
	return out
}

func parseRecord(raw []byte) record {
	order := binary.LittleEndian
	return record{
		key:      Key{Block: order.Uint64(raw), Shard: uint32(order.Uint16(raw[16:]))},
		serial:   order.Uint64(raw[8:]),
		kind:     kind(order.Uint16(raw[18:])),
		offset:   order.Uint32(raw[20:]),
		split:    order.Uint32(raw[24:]),
		end:      order.Uint32(raw[28:]),
		position: order.Uint32(raw[32:]),
		sum:      order.Uint32(raw[36:]),
	}
}

// header describes a table or an index.
type header struct {
	magic                         string
	disk                          uint64
	pack, position, commit, count uint32
}

// put writes the header of the encoded records into out.
func (h header) put(out, records []byte) {
	out = append(out[:0], h.magic+"\x00\x00\x00\x00"...)
	out = binary.LittleEndian.AppendUint64(out, h.disk)
	out = appendUint32s(out, h.pack, h.position, h.commit, h.count)
	binary.LittleEndian.PutUint32(out[4:], crc.Update(crc.Sum(out[8:]), records))
}

func parseHeader(raw []byte) header {
	order := binary.LittleEndian
	return header{
		magic:    string(raw[:4]),
		disk:     order.Uint64(raw[8:]),
		pack:     order.Uint32(raw[16:]),
		position: order.Uint32(raw[20:]),
		commit:   order.Uint32(raw[24:]),
		count:    order.Uint32(raw[28:]),
	}
}

// parseRecords returns the records in raw, if they are what the encoded header describes.
func parseRecords(head, raw []byte) ([]record, bool) {
	if crc.Update(crc.Sum(head[8:headerSize]), raw) != binary.LittleEndian.Uint32(head[4:]) {
		return nil, false
	}
	records := make([]record, len(raw)/recordSize)
	for i := range records {
		if records[i] = parseRecord(raw[i*recordSize:]); !records[i].valid() {
			return nil, false
		}
	}
	return records, true
}

func packName(number uint32) string { return fmt.Sprintf("%s/%08x", packsName, number) }

// folderName puts blocks that were made at about the same time in one folder.
func folderName(key Key) string {
	return fmt.Sprintf("%s/%02x", blocksName, byte(key.Block>>32+key.Block>>10))
}

func fileName(key Key, serial uint64) string {
	return fmt.Sprintf("%s/%016x.%x.%x", folderName(key), key.Block, key.Shard, serial)
}

func parseFileName(name string) (key Key, serial uint64, ok bool) {
	block, rest, _ := strings.Cut(filepath.Base(name), ".")
	shard, rest, _ := strings.Cut(rest, ".")
	// What does not parse will not give the same name again.
	key.Block, _ = strconv.ParseUint(block, 16, 64)
	number, _ := strconv.ParseUint(shard, 16, 16)
	key.Shard = uint32(number)
	serial, _ = strconv.ParseUint(rest, 16, 63)
	return key, serial, serial != 0 && fileName(key, serial) == name
}
