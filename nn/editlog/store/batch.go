package store

// A segment is zero-filled when it is made, so that syncing a write to it
// changes no metadata. It is a run of batches, each of whole 4 KiB pages. All
// integers are little-endian. Every page starts with a header:
//
//	0   "dfl" and the version, a byte
//	4   u64 the batch's number, one more than that of the batch before it
//	12  u32 this page's place in the batch, from 0
//	16  u32 the length of the batch's body
//	20  u32 CRC32C of the body
//	24  u32 CRC32C of the 24 bytes above
//
// The rest of the pages hold the body, and then zeros. Because each page has a
// header, any one surviving page shows that its batch was written, and no bytes
// of an edit can be mistaken for a header. The body is the u64s of State.fields,
// followed by any number of consecutive entries:
//
//	u64 index, u64 term, u8 raftpb.EntryType, u32 length, data
//
// An entry replaces any earlier ones with that index or a higher one.

import (
	"encoding/binary"
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"dfs/rpc/crc"
)

const (
	pageSize        = 4096
	pageMagic       = "dfl"
	pageHeaderSize  = 28
	pageCapacity    = pageSize - pageHeaderSize
	entryHeaderSize = 21
)

var le = binary.LittleEndian

// State is what a member remembers besides entries. Every batch has all of it.
type State struct {
	// Log identifies the log, and Member this member. Both are 0 until a leader
	// first calls a member that joins.
	Log, Member uint64
	// Raft's hard state. Commit may lag.
	Term, Vote, Commit uint64
	Loss               Loss
	// Dispensable is 1 if the other members can elect a leader without this one.
	Dispensable uint64

	// base is the index of the oldest image that the entries can be replayed on.
	base uint64
	// Replay uses these to notice a segment that was removed or cut short.
	newestSegment, segmentSize uint64
}

// Loss says how much a member may have lost of the entries and votes that it acknowledged.
type Loss uint64

// The values of Loss are stored, and a greater one is worse.
const (
	NoLoss Loss = iota
	LostLastBatch
	LostAnything
)

func (s *State) fields() [10]*uint64 {
	return [...]*uint64{
		&s.Log, &s.Member, &s.Term, &s.Vote, &s.Commit, (*uint64)(&s.Loss), &s.Dispensable,
		&s.base, &s.newestSegment, &s.segmentSize,
	}
}

const stateSize = 8 * 10

type batch struct {
	number  uint64
	state   State
	entries []*raftpb.Entry
}

func pagesFor(bodyLength int) int { return (bodyLength + pageCapacity - 1) / pageCapacity }

// size returns how much of a segment the batch takes.
func (b *batch) size() int {
	length := stateSize
	for _, entry := range b.entries {
		length += entryHeaderSize + len(entry.Data)
	}
	return pagesFor(length) * pageSize
}

// appendTo appends the batch's pages to data.
func (b *batch) appendTo(data []byte) []byte {
	start, size := len(data), b.size()
	data = slices.Grow(data, size)[:start+size]
	pages := data[start:]
	body := pages[:0]
	for _, field := range b.state.fields() {
		body = le.AppendUint64(body, *field)
	}
	for _, entry := range b.entries {
		body = le.AppendUint64(body, entry.GetIndex())
		body = le.AppendUint64(body, entry.GetTerm())
		body = append(body, byte(entry.GetType()))
		body = le.AppendUint32(body, uint32(len(entry.Data)))
		body = append(body, entry.Data...)
	}
	header := pageHeader{number: b.number, length: len(body), sum: crc.Sum(body)}
	// Spread the body out in place, from its end, to make room for the headers.
	for header.place = size/pageSize - 1; header.place >= 0; header.place-- {
		page := pages[header.place*pageSize:][:pageSize]
		part := body[header.place*pageCapacity:]
		n := copy(page[pageHeaderSize:], part)
		clear(page[pageHeaderSize+n:])
		header.put(page)
	}
	return data
}

type pageHeader struct {
	version       byte
	number        uint64
	place, length int
	sum           uint32
}

func (h pageHeader) put(page []byte) {
	copy(page, pageMagic)
	page[3] = version
	le.PutUint64(page[4:], h.number)
	le.PutUint32(page[12:], uint32(h.place))
	le.PutUint32(page[16:], uint32(h.length))
	le.PutUint32(page[20:], h.sum)
	le.PutUint32(page[24:], crc.Sum(page[:24]))
}

// parseHeader reads the header of the page that data starts with.
func parseHeader(data []byte) (h pageHeader, ok bool) {
	if len(data) < pageSize || string(data[:3]) != pageMagic || le.Uint32(data[24:]) != crc.Sum(data[:24]) {
		return h, false
	}
	return pageHeader{
		version: data[3],
		number:  le.Uint64(data[4:]),
		place:   int(le.Uint32(data[12:])),
		length:  int(le.Uint32(data[16:])),
		sum:     le.Uint32(data[20:]),
	}, true
}

// isGarbled says whether data starts with a page whose header is neither valid nor zero.
// A power cut cannot cause that: a header lies within one sector, so it is written whole or not at all.
func isGarbled(data []byte) bool {
	_, ok := parseHeader(data)
	return !ok && len(data) >= pageSize && [pageHeaderSize]byte(data) != [pageHeaderSize]byte{}
}

// parseBatch reads the batch that data starts with, if it is whole. The entries
// do not point into data.
func parseBatch(data []byte) (b batch, ok bool) {
	first, ok := parseHeader(data)
	if !ok || first.version != version || first.length < stateSize || pagesFor(first.length) > len(data)/pageSize {
		return b, false
	}
	body := make([]byte, 0, first.length)
	want := first
	for want.place = 0; len(body) < first.length; want.place++ {
		page := data[want.place*pageSize:]
		if header, _ := parseHeader(page); header != want {
			return b, false
		}
		body = append(body, page[pageHeaderSize:][:min(pageCapacity, first.length-len(body))]...)
	}
	if crc.Sum(body) != first.sum {
		return b, false
	}
	b.number = first.number
	for i, field := range b.state.fields() {
		*field = le.Uint64(body[8*i:])
	}
	b.entries, ok = parseEntries(body[stateSize:])
	return b, ok
}

func parseEntries(data []byte) (entries []*raftpb.Entry, ok bool) {
	for len(data) > 0 {
		if len(data) < entryHeaderSize || uint64(le.Uint32(data[17:])) > uint64(len(data)-entryHeaderSize) {
			return nil, false
		}
		end := entryHeaderSize + int(le.Uint32(data[17:]))
		entries = append(entries, &raftpb.Entry{
			Index: new(le.Uint64(data)),
			Term:  new(le.Uint64(data[8:])),
			Type:  new(raftpb.EntryType(data[16])),
			Data:  data[entryHeaderSize:end:end],
		})
		data = data[end:]
	}
	return entries, true
}
