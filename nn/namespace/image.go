package namespace

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"dfs/internal/settings"
	"dfs/nn/btree"
	"dfs/rpc"
)

// An image is
//
//	"dfsspace" | version u32 | header length u32 | header | each table, as btree writes it
//
// with big-endian integers. The edit log adds the checksums. A record's layout is
// the code method of its type, which both writes and reads it; codec.go describes
// the encodings.
//
// The version is the state's feature level, so every program that may apply the log
// can read the image. A change to a layout or a key therefore needs a new level,
// and must leave the states of earlier levels as they are.
const (
	imageMagic = "dfsspace"
	maxHeader  = 1 << 20
)

// table names one of the ordered maps that make up the state.
type table uint8

// The tables, in the order of an image, with their keys and values. The first
// three are versioned, and each is followed by its past table: see snapshot_history.go.
const (
	inodes           table = iota // inode -> stamp, inode
	pastInodes                    //
	entries                       // directory, name -> stamp, inode id
	pastEntries                   //
	xattrs                        // inode -> stamp, xattrList
	pastXattrs                    //
	pastOwners                    // owning snapshot, past table, key in it -> nothing
	snapshots                     // snapshot -> snapshot
	snapshotsOf                   // directory, snapshot -> name
	heights                       // directory, height -> how many subdirectories have it
	branches                      // branch -> branch
	blocks                        // block u64 -> block
	epochs                        // epoch -> pastEpoch
	sessions                      // session u64 -> session
	replies                       // session u64, request -> rpc.Reply
	sessionResources              // session u64, resource kind, inode, snapshot -> nothing
	leases                        // inode -> lease
	holds                         // inode, session u64 -> uid
	locks                         // inode, snapshot -> lockList
	deletions                     // inode -> deletion
	deleters                      // session u64, uid, process -> deletion's inode id
	trashDue                      // time, deletion's inode -> nothing
	registry                      // length of table, table, key -> registryRecord
	registryDue                   // time, key in registry -> nothing
	jobs                          // job kind, subject -> cursor
	compactions                   // Listing, inode -> nothing, or for Compacting a compaction
	quotaDirs                     // directory's identity -> its inode id
	promises                      // quota -> room
	trashShares                   // deletion, placeholder -> nothing
	trashAccounts                 // quota, and perhaps uid -> cost
	trashOrder                    // quota, uid, reason, serial -> queued
	versions                      // hash of uid and path -> series
	versionsDue                   // time, key in versions -> nothing
	expiredEarly                  // time, expiryNote -> expiryCount
	keptCosts                     // inode, until -> keptVersion
	keptCopies                    // the copy's inode, key in keptCosts -> nothing
	acls                          // see acl_store.go
	lastAccess                    // inode -> gateList
	tableCount
)

// header is the part of the state that is in no table.
type header struct {
	level           rpc.Level // stored as the image's version
	cluster, secret string
	settings        settings.Values
	index           uint64

	epoch      uint32
	lastBlock  uint32 // the counter of the epoch's newest block
	lineage    uint64
	restores   uint32 // how many restores and rollbacks have begun a new lineage
	keepBlocks bool
	// tracksCandidates says that the compactions table is in use.
	tracksCandidates bool

	lastInode    uint64
	lastBranch   uint64
	lastSnapshot uint32
	lastDeletion int64  // the time that names it, in microseconds
	lastTrashed  uint64 // the serial of the newest entry in the trash; always 0 at level 1
	steady       int64  // see steady.go; always 0 at level 1

	// keptRetention is, while the trash is off, the retention of what it still holds.
	keptRetention time.Duration
}

func (h *header) code(c *codec) {
	trashOff, steady := h.keptRetention != 0, h.steady != 0
	c.flags(&h.keepBlocks, &trashOff, &steady, &h.tracksCandidates)
	c.text(&h.cluster)
	c.text(&h.secret)
	number(c, &h.index)
	number(c, &h.epoch)
	number(c, &h.lastBlock)
	number(c, &h.lineage)
	number(c, &h.restores)
	number(c, &h.lastInode)
	number(c, &h.lastBranch)
	number(c, &h.lastSnapshot)
	c.time(&h.lastDeletion)
	if trashOff {
		c.delta((*int64)(&h.keptRetention), 0)
	}
	if steady {
		c.time(&h.steady)
	}
	if h.level >= 2 {
		number(c, &h.lastTrashed)
	}

	names := slices.Sorted(maps.Keys(h.settings))
	list(c, &names)
	if c.reading {
		h.settings = settings.Values{}
	}
	for _, name := range names {
		value := h.settings[name]
		c.text(&name)
		c.delta(&value, 0)
		if c.reading {
			h.settings[name] = value
		}
	}
}

// storedTables returns the tables that an image has.
func (s *State) storedTables() []*btree.Tree {
	if s.level >= 2 {
		return s.tables[:]
	}
	return s.tables[:compactions]
}

// WriteTo writes an image.
func (s *State) WriteTo(w io.Writer) (int64, error) {
	var c codec
	s.code(&c)
	head := binary.BigEndian.AppendUint32([]byte(imageMagic), uint32(s.level))
	head = binary.BigEndian.AppendUint32(head, uint32(len(c.data)))
	n, err := w.Write(append(head, c.data...))
	written := int64(n)
	for _, table := range s.storedTables() {
		if err != nil {
			break
		}
		var more int64
		more, err = table.WriteTo(w)
		written += more
	}
	return written, err
}

// Read loads what WriteTo wrote. Unless r is a bufio.Reader, it may read past the
// image's end.
func Read(r io.Reader) (*State, error) {
	buffered, ok := r.(*bufio.Reader)
	if !ok {
		buffered = bufio.NewReaderSize(r, 256<<10)
	}
	s := New()
	if err := s.read(buffered); err != nil {
		return nil, fmt.Errorf("reading the namespace: %w", err)
	}
	for i := range s.storedTables() {
		var err error
		if s.tables[i], err = btree.Read(buffered); err != nil {
			return nil, fmt.Errorf("reading table %d of the namespace: %w", i, err)
		}
	}
	return s, nil
}

func (h *header) read(r io.Reader) error {
	var head struct {
		Magic           [len(imageMagic)]byte
		Version, Length uint32
	}
	if err := binary.Read(r, binary.BigEndian, &head); err != nil {
		return err
	}
	switch {
	case string(head.Magic[:]) != imageMagic || head.Version == 0:
		return errors.New("this is not an image")
	case rpc.Level(head.Version) > rpc.LatestLevel:
		return fmt.Errorf("the image has format %d and this program reads up to %d: run a newer dfs", head.Version, rpc.LatestLevel)
	case head.Length > maxHeader:
		return errCorruptHeader
	}
	h.level = rpc.Level(head.Version)
	c := reader(make([]byte, head.Length))
	if _, err := io.ReadFull(r, c.data); err != nil {
		return err
	}
	h.code(&c)
	if c.failed || len(c.data) > 0 {
		return errCorruptHeader
	}
	return nil
}

var errCorruptHeader = errors.New("the image's header is corrupt")
