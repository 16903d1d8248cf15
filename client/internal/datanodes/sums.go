package datanodes

import (
	"context"

	"dfs/client/internal/extents"
	"dfs/internal/parallel"
	"dfs/rpc"
)

// maxSumRequests bounds the requests that one call of Sum has under way.
const maxSumRequests = 4

// sumRequest asks one node for the CRCs of some extents.
type sumRequest struct {
	node    *rpc.Datanode
	extents []*extents.Extent
	ranges  []*rpc.BlockRange
	bytes   uint64
}

// Sum asks datanodes for the CRCs of extents, without reading their bytes. It tries once, and leaves
// the CRC of an extent alone if it gets none. The caller must check the results against a CRC that it trusts.
func (s *Set) Sum(ctx context.Context, wanted []*extents.Extent) {
	var requests []*sumRequest
	filling := map[string]*sumRequest{}
	for _, e := range wanted {
		node := s.RangeHolder(e.Block, e.Location)
		if node == nil {
			continue
		}
		r := filling[node.Name]
		if r == nil || len(r.ranges) == rpc.MaxRanges || r.bytes+e.Length > rpc.MaxSummedBytes {
			r = &sumRequest{node: node}
			filling[node.Name], requests = r, append(requests, r)
		}
		r.extents, r.bytes = append(r.extents, e), r.bytes+e.Length
		r.ranges = append(r.ranges, &rpc.BlockRange{Block: e.Block, Offset: e.BlockOffset, Length: e.Length, Token: e.Location.Token})
	}
	if len(requests) == 1 {
		s.sum(ctx, requests[0])
		return
	}
	group := parallel.Limited(maxSumRequests)
	for _, r := range requests {
		group.Go(func() error {
			s.sum(ctx, r)
			return nil
		})
	}
	_ = group.Wait() // none fails
}

func (s *Set) sum(ctx context.Context, r *sumRequest) {
	if !s.failedAt(r.node.Name, 0).IsZero() { // since the request was made up
		return
	}
	s.meter.Requests.Add(1)
	sums, err := s.pool.SumRanges(ctx, r.node, r.ranges, 2*s.timeout.current())
	s.noteRangesFailure(ctx, r.node, err)
	for i, sum := range sums {
		if sum.Crc != nil {
			r.extents[i].CRC = *sum.Crc
		}
	}
}
