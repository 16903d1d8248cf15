// Package rpc has the messages and errors by which clients, namenodes and datanodes
// know each other, and the table of the operations that a client may ask for
// (operations.go). Package transport carries them.
//
// `make generate` rebuilds the .pb.go files.
package rpc

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// Protocol is the version of the wire. Parties with different ones refuse each
// other; an added field or request needs no new version.
const Protocol = 1

// CheckProtocol refuses a peer that speaks another version.
func CheckProtocol(peer string, version uint32) error {
	if version == Protocol {
		return nil
	}
	return Errorf(Code_UNSUPPORTED, "%s speaks protocol %d and this node speaks %d: upgrade the older one", peer, version, Protocol)
}

// Fixed names and limits of the namespace.
const (
	RootInode = 1
	// SnapshotDirectory, as a Ref's or an Attr's snapshot, means the inode's
	// .snapshot directory, whose entries are its snapshots.
	SnapshotDirectory = math.MaxUint32
	SnapshotName      = ".snapshot"
	TrashName         = ".trash"

	MaxNameLength = 255
	MaxFileSize   = 1 << 50
)

// MaxMessage bounds a gRPC message, in bytes.
const MaxMessage = 8 << 20

// Limits of a session's stream.
const (
	// MaxRequest bounds one request, in bytes.
	MaxRequest = 1 << 20
	// MaxChanges bounds how far a client's changes run ahead of its floor, and so
	// how many replies the namenode keeps for it.
	MaxChanges = 512
	// MaxSplices and MaxExtents bound a commit, and so how long it holds the namenode.
	// A write that cuts an extent in two brings one splice of three extents.
	MaxSplices = 1100
	MaxExtents = 3 * MaxSplices
)

// End returns the offset in the file that follows the extent.
func (e *Extent) End() uint64 { return e.Offset + e.Length }

// Compare orders positions by lineage, term and index. Nil comes first.
func (p *Position) Compare(other *Position) int {
	key := func(p *Position) []uint64 { return []uint64{p.GetLineage(), p.GetTerm(), p.GetIndex()} }
	return slices.Compare(key(p), key(other))
}

var codings = []*Coding{{Data: 3, Parity: 2}, {Data: 6, Parity: 3}, {Data: 10, Parity: 4}, nil}

// CodingNames returns the names of the policies, with "none".
func CodingNames() (names []string) {
	for _, coding := range codings {
		names = append(names, coding.Name())
	}
	return names
}

// ParseCoding reads a policy's name. "none" is nil.
func ParseCoding(name string) (*Coding, error) {
	if at := slices.Index(CodingNames(), name); at >= 0 {
		return codings[at], nil
	}
	return nil, Errorf(Code_INVALID, "%q is not one of %s", name, strings.Join(CodingNames(), ", "))
}

// Name returns the policy as people type it.
func (c *Coding) Name() string {
	if c.GetData() == 0 {
		return "none"
	}
	return fmt.Sprintf("rs-%d-%d", c.Data, c.Parity)
}

// Shards returns how many shards a coded block has.
func (c *Coding) Shards() int { return int(c.GetData() + c.GetParity()) }

// ShardLength returns the length of each shard of a block: a whole number of
// chunks, with zeros past the block's end.
func (c *Coding) ShardLength(blockLength uint64) uint64 {
	stripe := uint64(c.Data) * ChunkSize
	return (blockLength + stripe - 1) / stripe * ChunkSize
}

// Path returns the datanode as RACK/NODE.
func (d *Datanode) Path() string {
	return strings.TrimSuffix(d.GetPlace().GetRack(), "/") + "/" + d.GetName()
}
