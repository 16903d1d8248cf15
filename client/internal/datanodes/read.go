package datanodes

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"dfs/client/internal/extents"
	"dfs/internal/erasure"
	"dfs/rpc"
)

// Read reads the start of an extent into p, trying each holder once. It returns
// how many bytes are good, and an error only if none is: CORRUPT if waiting
// would not help, and NO_REPLICA if it might.
func (s *Set) Read(ctx context.Context, extent extents.Extent, p []byte) (int, error) {
	for {
		n, err := s.readRange(ctx, extent, p)
		// One bad chunk fails a whole packet, so ask for less. Copies that are damaged in
		// different places still hold every byte between them.
		inFirstChunk := int(rpc.ChunkSize - extent.BlockOffset%rpc.ChunkSize)
		switch {
		case n > 0:
			s.meter.Read.Add(uint64(n))
			return n, nil
		case ctx.Err() != nil:
			return 0, ctx.Err()
		case rpc.CodeOf(err) != rpc.Code_CORRUPT || len(p) <= inFirstChunk:
			return 0, err
		}
		p = p[:max(len(p)/4, inFirstChunk)]
	}
}

func (s *Set) readRange(ctx context.Context, extent extents.Extent, p []byte) (int, error) {
	attempt := &attempt{set: s, block: extent.Block, location: extent.Location}
	// Around a conversion, a coded block has whole replicas too.
	n, corrupt := attempt.readShard(ctx, 0, extent.BlockOffset, p, false)
	switch {
	case n == len(p):
		return n, nil
	case n == 0 && extent.Location.Coding.GetData() > 0:
		return attempt.readCoded(ctx, extent.BlockOffset, p)
	}
	return n, attempt.failure(corrupt)
}

// attempt is one pass over the holders of a block.
type attempt struct {
	set      *Set
	block    uint64
	location *rpc.Location

	mu      sync.Mutex // shards are read in parallel
	reasons []string
}

// readShard reads from the holders of a shard one by one, the suspected ones last or,
// if skipSuspects, not at all. It says how far it got, and whether every copy is corrupt.
func (a *attempt) readShard(ctx context.Context, shard uint32, offset uint64, p []byte, skipSuspects bool) (n int, corrupt bool) {
	var suspected []*rpc.Holder
	tried, bad := 0, 0
	try := func(holder *rpc.Holder) bool {
		got, err := a.readHolder(ctx, holder, offset+uint64(n), p[n:])
		n += got
		tried++
		if rpc.CodeOf(err) == rpc.Code_CORRUPT {
			bad++
		}
		return n == len(p) || ctx.Err() != nil
	}
	for _, holder := range a.location.Holders {
		switch {
		case holder.Shard != shard:
		case a.isSuspect(holder):
			suspected = append(suspected, holder)
		case try(holder):
			return n, false
		}
	}
	if skipSuspects || slices.ContainsFunc(suspected, try) {
		return n, false
	}
	return n, bad > 0 && bad == tried
}

func (a *attempt) readHolder(ctx context.Context, holder *rpc.Holder, offset uint64, p []byte) (int, error) {
	s, name, timeout := a.set, holder.Node.GetName(), a.set.timeout.current()
	request := &rpc.BlockRequest{Block: a.block, Shard: holder.Shard, Offset: offset, Token: a.location.Token, Reader: s.reader}
	if holder.Shard != 0 { // so that a shard of another policy is not taken for it
		request.ShardLength = a.location.Coding.ShardLength(a.location.BlockLength)
	}
	began, lastResort := time.Now(), !s.failedAt(name, 0).IsZero()
	s.meter.Requests.Add(1)
	n, err := s.pool.Read(ctx, holder.Node, request, p, 2*timeout)
	if err == nil || ctx.Err() != nil {
		return n, err
	}
	s.noteFailure(name, a.block, holder.Shard, err)
	if isTimeout(err) {
		s.timeout.timedOut(name, began, lastResort)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.reasons = append(a.reasons, name+": "+err.Error())
	return n, err
}

// noteFailure remembers that a node could not give a replica, and reports the replica if it is corrupt.
func (s *Set) noteFailure(node string, block uint64, shard uint32, err error) {
	switch rpc.CodeOf(err) {
	case rpc.Code_BAD_TOKEN:
	case rpc.Code_NO_REPLICA:
		s.addSuspect(suspect{node, block})
	case rpc.Code_CORRUPT:
		if s.addSuspect(suspect{node, block}) {
			s.corrupt(&rpc.ReportCorrupt{Block: block, Shard: shard, Node: node})
		}
	default:
		s.addSuspect(suspect{node: node})
	}
}

var errNoShard = rpc.Errorf(rpc.Code_NO_REPLICA, "no holder has it")

// readCoded decodes around suspected holders, and uses them only if it must.
func (a *attempt) readCoded(ctx context.Context, offset uint64, p []byte) (int, error) {
	block, err := erasure.NewBlock(a.location.Coding, a.location.BlockLength)
	if err != nil {
		return 0, err
	}
	if rpc.AllowsDecoding(a.location.Token) {
		return a.readCodedExactly(ctx, block, offset, p)
	}
	corrupt := map[uint32]bool{}
	for _, skipSuspects := range []bool{true, false} {
		reader := block.NewReader(func(ctx context.Context, shard uint32, offset uint64, p []byte) error {
			n, bad := a.readShard(ctx, shard, offset, p, skipSuspects)
			if n == len(p) {
				return nil
			}
			if bad {
				a.mu.Lock()
				defer a.mu.Unlock()
				corrupt[shard] = true
			}
			return errNoShard
		})
		if reader.Read(ctx, 0, offset, p) == nil {
			return len(p), nil
		}
	}
	return 0, a.failure(len(corrupt) > int(a.location.Coding.Parity))
}

func (a *attempt) failure(corrupt bool) error {
	reasons := strings.Join(a.reasons, "; ")
	switch {
	case corrupt:
		return rpc.Errorf(rpc.Code_CORRUPT, "no copy of block %x is sound (%s): run dfs fsck", a.block, reasons)
	case reasons == "":
		reasons = "too few datanodes are known to hold it"
	}
	return rpc.Errorf(rpc.Code_NO_REPLICA, "block %x cannot be read (%s): see dfs status", a.block, reasons)
}
