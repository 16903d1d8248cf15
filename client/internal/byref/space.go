package byref

import (
	"context"
	"iter"

	"dfs/rpc"
)

// replies yields the replies to a request of rpc/space.proto, until the namenode has no more. An error ends it.
func (c Calls) replies(ctx context.Context, request func(resume []byte) *rpc.Request) iter.Seq2[*rpc.Reply, error] {
	return func(yield func(*rpc.Reply, error) bool) {
		var resume []byte
		for {
			reply, err := c.send(ctx, request(resume))
			if !yield(reply, err) || !reply.GetMore() {
				return
			}
			resume = reply.Value
		}
	}
}

// ListTrash yields the replies to a ListTrash. A deletion of 0 means all.
func (c Calls) ListTrash(ctx context.Context, under string, deletion uint64, entries bool) iter.Seq2[*rpc.Reply, error] {
	return c.replies(ctx, func(resume []byte) *rpc.Request {
		list := &rpc.ListTrash{Path: []byte(under), Resume: resume, Deletion: deletion, Entries: entries}
		return &rpc.Request{Op: &rpc.Request_ListTrash{ListTrash: list}}
	})
}

// Expired returns what has left the trash early around a path. A directory may come several times.
func (c Calls) Expired(ctx context.Context, under string) (found []*rpc.ExpiredEarly, err error) {
	for reply, err := range c.replies(ctx, func(resume []byte) *rpc.Request {
		return &rpc.Request{Op: &rpc.Request_ListExpired{ListExpired: &rpc.ListExpired{Path: []byte(under), Resume: resume}}}
	}) {
		if err != nil {
			return nil, err
		}
		found = append(found, reply.Expired...)
	}
	return found, nil
}

// EmptyTrash destroys what the caller may of a deletion, under an original path. It also
// returns how many files it left because they are other users'.
func (c Calls) EmptyTrash(ctx context.Context, deletion uint64, under string) (destroyed *rpc.Amount, spared uint64, err error) {
	destroyed = &rpc.Amount{}
	for reply, err := range c.replies(ctx, func(resume []byte) *rpc.Request {
		return &rpc.Request{Op: &rpc.Request_EmptyTrash{EmptyTrash: &rpc.EmptyTrash{Path: []byte(under), Resume: resume, Deletion: deletion}}}
	}) {
		if err != nil {
			return destroyed, spared, err
		}
		destroyed.Add(reply.Amount)
		spared += reply.Count
	}
	return destroyed, spared, nil
}

// Quotas returns the quotas at and under a path.
func (c Calls) Quotas(ctx context.Context, under string) (found []*rpc.Quota, err error) {
	for reply, err := range c.replies(ctx, func(resume []byte) *rpc.Request {
		return &rpc.Request{Op: &rpc.Request_ListQuotas{ListQuotas: &rpc.ListQuotas{Path: []byte(under), Resume: resume}}}
	}) {
		if err != nil {
			return nil, err
		}
		found = append(found, reply.Quotas...)
	}
	return found, nil
}

// SumByOwner returns what each owner has in a tree, and how many files lie where the caller may not look.
func (c Calls) SumByOwner(ctx context.Context, dir string) (owners map[uint32]*rpc.OwnerUsage, unseen uint64, err error) {
	owners = map[uint32]*rpc.OwnerUsage{}
	for reply, err := range c.replies(ctx, func(resume []byte) *rpc.Request {
		return &rpc.Request{Op: &rpc.Request_SumByOwner{SumByOwner: &rpc.SumByOwner{Path: []byte(dir), Resume: resume}}}
	}) {
		if err != nil {
			return nil, 0, err
		}
		unseen += reply.Count
		for _, part := range reply.Owners {
			if sum := owners[part.Uid]; sum == nil {
				owners[part.Uid] = part
			} else {
				sum.Amount.Add(part.Amount)
				sum.RawBytes += part.RawBytes
			}
		}
	}
	return owners, unseen, nil
}

// MeasureSnapshot returns the bytes that deleting a snapshot would free: alone, and together with earlier snapshots.
func (c Calls) MeasureSnapshot(ctx context.Context, dir, name string) (alone, withEarlier uint64, err error) {
	for reply, err := range c.replies(ctx, func(resume []byte) *rpc.Request {
		measure := &rpc.MeasureSnapshot{Path: []byte(dir), Name: []byte(name), Resume: resume}
		return &rpc.Request{Op: &rpc.Request_MeasureSnapshot{MeasureSnapshot: measure}}
	}) {
		if err != nil {
			return 0, 0, err
		}
		alone, withEarlier = alone+reply.Count, withEarlier+reply.Amount.GetBytes()
	}
	return alone, withEarlier, nil
}
