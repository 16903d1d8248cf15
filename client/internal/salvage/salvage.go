// Package salvage copies what is left of a damaged file. It reads each range from any
// replica or from shards, and splits a range that fails until single chunks remain.
//
// It writes only bytes that have passed their checksum, and changes nothing in the
// cluster. It does not wait for datanodes that are down.
package salvage

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"dfs/client/internal/byref"
	"dfs/internal/erasure"
	"dfs/rpc"
	"dfs/rpc/transport"
)

// Gap is a range of a file that could not be read.
type Gap struct {
	Offset uint64 `json:"offset"`
	Length uint64 `json:"length"`
}

const (
	// windowSize is the most that one read asks for.
	windowSize  = 1 << 20
	readTimeout = 10 * time.Second
	// maxFailures is how many reads in a row a datanode may leave unanswered before it is skipped.
	maxFailures = 3
)

// File writes whatever can be read of a file to the same offsets of to. It returns the
// file's size and the gaps. It writes nothing for a hole or a gap.
func File(ctx context.Context, calls byref.Calls, pool *transport.Pool, name string, to io.WriterAt) (size uint64, gaps []Gap, err error) {
	s := &salvager{pool: pool, to: to, failures: map[string]int{}}
	ref, buffer := byref.Path(name), make([]byte, windowSize)
	var first *rpc.Attr
	for offset := uint64(0); first == nil || offset < first.Size; {
		// Asking again for each window keeps the tokens fresh.
		attr, layout, err := calls.ForPath("salvage", name).Locate(ctx, ref, unix.R_OK, offset)
		if err != nil {
			return 0, nil, err
		}
		if first == nil {
			first, ref = attr, byref.Inode(attr)
		}
		if attr.Mode&unix.S_IFMT != unix.S_IFREG {
			return 0, nil, rpc.Errorf(rpc.Code_INVALID, "%s is not a regular file: salvage one file at a time", name)
		}
		if attr.Version != first.Version {
			return 0, nil, rpc.Errorf(rpc.Code_CONFLICT, "%s changed while it was being salvaged: stop its writer, and try again", name)
		}
		i := slices.IndexFunc(layout.GetExtents(), func(extent *rpc.Extent) bool { return extent.End() > offset })
		if i < 0 {
			offset = max(layout.GetEnd(), offset+1)
			continue
		}
		extent := layout.Extents[i]
		offset = max(offset, extent.Offset)
		window := buffer[:min(windowSize, extent.End()-offset)]
		if err := s.copyRange(ctx, extent, layout.Locations[i], offset, window); err != nil {
			return 0, nil, err
		}
		offset += uint64(len(window))
	}
	return first.Size, s.gaps, nil
}

// salvager copies the ranges of one file.
type salvager struct {
	pool *transport.Pool
	to   io.WriterAt
	gaps []Gap

	// mu guards failures, as the shards of a block are read concurrently.
	mu       sync.Mutex
	failures map[string]int // by datanode: reads in a row that it did not answer
}

// copyRange copies a range of an extent. It halves a range that fails, down to single chunks.
func (s *salvager) copyRange(ctx context.Context, extent *rpc.Extent, at *rpc.Location, offset uint64, buffer []byte) error {
	start, length := extent.BlockOffset+offset-extent.Offset, uint64(len(buffer))
	if s.read(ctx, extent.Block, at, start, buffer) == nil {
		_, err := s.to.WriteAt(buffer, int64(offset))
		return err
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	firstChunk, lastChunk := start/rpc.ChunkSize, (start+length-1)/rpc.ChunkSize
	if firstChunk < lastChunk && len(at.Holders) > 0 {
		half := (firstChunk+lastChunk+1)/2*rpc.ChunkSize - start
		if err := s.copyRange(ctx, extent, at, offset, buffer[:half]); err != nil {
			return err
		}
		return s.copyRange(ctx, extent, at, offset+half, buffer[half:])
	}
	if last := len(s.gaps) - 1; last >= 0 && s.gaps[last].Offset+s.gaps[last].Length == offset {
		s.gaps[last].Length += length
	} else {
		s.gaps = append(s.gaps, Gap{offset, length})
	}
	return nil
}

// read fills a buffer from any one replica, or else from the shards.
func (s *salvager) read(ctx context.Context, block uint64, at *rpc.Location, start uint64, buffer []byte) error {
	fetch := func(ctx context.Context, shard uint32, offset uint64, buffer []byte) error {
		request := &rpc.BlockRequest{Block: block, Shard: shard, Offset: offset, Token: at.Token}
		if shard != 0 {
			request.ShardLength = at.Coding.ShardLength(at.BlockLength)
		}
		read := func(node *rpc.Datanode) (int, error) { return s.pool.Read(ctx, node, request, buffer, readTimeout) }
		for _, holder := range at.Holders {
			if holder.Shard == shard && s.try(ctx, holder.Node, read) {
				return nil
			}
		}
		return &rpc.Error{Code: rpc.Code_NO_REPLICA}
	}
	err := fetch(ctx, 0, start, buffer)
	if err == nil || at.Coding == nil {
		return err
	}
	if rpc.AllowsDecoding(at.Token) {
		decode := func(node *rpc.Datanode) (int, error) {
			return s.pool.Decode(ctx, node, block, at, start, buffer, readTimeout)
		}
		if slices.ContainsFunc(at.Holders, func(holder *rpc.Holder) bool { return s.try(ctx, holder.Node, decode) }) {
			return nil
		}
		return err
	}
	coded, err := erasure.NewBlock(at.Coding, at.BlockLength)
	if err != nil {
		return err
	}
	return coded.NewReader(fetch).Read(ctx, 0, start, buffer)
}

// try reads from one datanode, unless it has stopped answering.
func (s *salvager) try(ctx context.Context, node *rpc.Datanode, read func(*rpc.Datanode) (int, error)) bool {
	s.mu.Lock()
	down := s.failures[node.Name] >= maxFailures
	s.mu.Unlock()
	if down {
		return false
	}
	_, err := read(node)
	_, refused := errors.AsType[*rpc.Error](err)

	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil || refused {
		delete(s.failures, node.Name)
	} else if ctx.Err() == nil {
		s.failures[node.Name]++
	}
	return err == nil
}
