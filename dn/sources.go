package dn

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"dfs/internal/erasure"
	"dfs/rpc"
)

// sources reads a task's block from the nodes that hold it. A byte of a block never
// changes, so a copy can change its source at any offset.
type sources struct {
	node    *node
	task    *rpc.Task
	timeout time.Duration // for one packet

	mu      sync.Mutex    // guards the fields below
	usable  []*rpc.Source // best first
	corrupt []*rpc.Source
}

func newSources(n *node, task *rpc.Task) *sources {
	return &sources{node: n, task: task, timeout: taskTimeout, usable: slices.Clone(task.GetSources())}
}

// best returns nil if no source of the shard is left.
func (s *sources) best(shard uint32) *rpc.Source {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.usable, func(source *rpc.Source) bool { return source.GetShard() == shard }); i >= 0 {
		return s.usable[i]
	}
	return nil
}

func (s *sources) drop(source *rpc.Source, corrupt bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(s.usable, source); i >= 0 {
		s.usable = slices.Delete(s.usable, i, i+1)
		if corrupt {
			s.corrupt = append(s.corrupt, source)
		}
	}
}

// read is an erasure.Fetch. It does not ask a source again once that has failed. But when
// all have failed, it tries the corrupt ones, because their damage may lie elsewhere.
func (s *sources) read(ctx context.Context, shard uint32, offset uint64, buffer []byte) error {
	failure := rpc.Errorf(rpc.Code_NO_REPLICA, "no source is left for shard %d of block %016x", shard, s.task.GetBlock())
	for source := s.best(shard); source != nil; source = s.best(shard) {
		n, err := s.readFrom(ctx, source, offset, buffer)
		if err == nil || ctx.Err() != nil {
			return err
		}
		offset, buffer = offset+uint64(n), buffer[n:]
		failure = rpc.Errorf(rpc.CodeOf(err), "reading from %s: %v", source.GetNode().GetName(), err)
		s.drop(source, failure.GetCode() == rpc.Code_CORRUPT)
	}
	if shard == 0 && s.salvage(ctx, offset, buffer) {
		return nil
	}
	return failure
}

// salvage pieces a range together from whole replicas that are each damaged.
func (s *sources) salvage(ctx context.Context, offset uint64, buffer []byte) bool {
	s.mu.Lock()
	damaged := slices.Clone(s.corrupt)
	s.mu.Unlock()
	fill := func(offset uint64, part []byte) bool {
		return slices.ContainsFunc(damaged, func(source *rpc.Source) bool {
			if source.GetShard() != 0 {
				return false
			}
			_, err := s.readFrom(ctx, source, offset, part)
			return err == nil
		})
	}
	if fill(offset, buffer) {
		return true
	}
	for _, piece := range rpc.Pieces(offset, buffer) {
		if !fill(offset, piece) {
			return false
		}
		offset += uint64(len(piece))
	}
	return true
}

func (s *sources) readFrom(ctx context.Context, source *rpc.Source, offset uint64, buffer []byte) (int, error) {
	request := &rpc.BlockRequest{Block: s.task.GetBlock(), Shard: source.GetShard(), Offset: offset, Token: s.token()}
	if coding := s.task.GetCoding(); coding.GetData() != 0 {
		request.ShardLength = coding.ShardLength(s.task.GetBlockLength())
	}
	return s.node.peers.Read(ctx, source.GetNode(), request, buffer, s.timeout)
}

// token returns one that reads the whole block.
func (s *sources) token() []byte {
	return s.node.cluster.config().secret.Sign(rpc.Permit{Block: s.task.GetBlock(), End: math.MaxUint32}, s.node.cluster.clock.now())
}

// decoding returns a function that reads any part of a coded block, and decodes it if no source has that part.
func (s *sources) decoding(block *erasure.Block) erasure.Fetch {
	decoder := block.NewReader(s.read)
	return func(ctx context.Context, shard uint32, offset uint64, buffer []byte) error {
		if shard == 0 && s.best(0) != nil && s.read(ctx, 0, offset, buffer) == nil {
			return nil
		}
		return decoder.Read(ctx, shard, offset, buffer)
	}
}
