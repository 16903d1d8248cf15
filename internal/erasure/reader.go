package erasure

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"dfs/internal/parallel"
	"dfs/rpc"
)

// Reader reads a coded block. It is safe for concurrent use. While it decodes, it
// holds a Window of every shard, once for each shard that it decodes.
type Reader struct {
	block *Block
	fetch Fetch
	// failed marks, by index, the shards whose latest fetch failed. They are tried last.
	failed []atomic.Bool
}

// NewReader returns a Reader that gets shards from fetch, which it calls from several
// goroutines, and never for shard 0. For a shard that has no holder, fetch should fail
// at once.
func (b *Block) NewReader(fetch Fetch) *Reader {
	return &Reader{block: b, fetch: fetch, failed: make([]atomic.Bool, b.shards)}
}

// Read fills buffer from an offset of a shard, or for 0, of the block. It fetches
// only those bytes if it can, and otherwise decodes them from other shards. If too few
// are left, the error is NO_REPLICA and says why each failed. No fetch outlives it.
// Read is itself a Fetch.
func (r *Reader) Read(ctx context.Context, shard uint32, offset uint64, buffer []byte) error {
	length := r.block.Length(shard)
	if shard > uint32(r.block.shards) || offset > length || uint64(len(buffer)) > length-offset {
		return rpc.Errorf(rpc.Code_INVALID, "shard %d has no %d bytes at offset %d", shard, len(buffer), offset)
	}
	if shard != 0 {
		return r.readShard(ctx, shard, offset, buffer)
	}
	group := parallel.New()
	rest := buffer
	for part := range r.block.Ranges(offset, uint64(len(buffer))) {
		if part.Length == uint64(len(buffer)) {
			return r.readShard(ctx, part.Shard, part.Offset, buffer)
		}
		into := rest[:part.Length]
		rest = rest[part.Length:]
		group.Go(func() error { return r.readShard(ctx, part.Shard, part.Offset, into) })
	}
	return group.Wait()
}

func (r *Reader) readShard(ctx context.Context, shard uint32, offset uint64, buffer []byte) error {
	if !r.failed[shard-1].Load() && r.get(ctx, shard, offset, buffer) == nil {
		return nil
	}
	buffers := getWindows(r.block.shards)
	defer buffers.release()
	for window := range slices.Chunk(buffer, Window) {
		shards := buffers.slices(len(window))
		shards[shard-1] = window
		if err := r.decode(ctx, int(shard-1), offset, shards); err != nil {
			return err
		}
		offset += uint64(len(window))
	}
	return nil
}

// get calls fetch, except for padding, which it fills with zeros. It records whether the shard failed.
func (r *Reader) get(ctx context.Context, shard uint32, offset uint64, buffer []byte) error {
	if len(buffer) == 0 || offset >= r.block.filled(shard) {
		clear(buffer)
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	err := r.fetch(ctx, shard, offset, buffer)
	if ctx.Err() == nil {
		r.failed[shard-1].Store(err != nil)
	}
	return err
}

// decode fills shards[target], with the other buffers as scratch space.
func (r *Reader) decode(ctx context.Context, target int, offset uint64, shards [][]byte) error {
	present, err := r.gather(ctx, target, offset, shards)
	if err != nil || present[target] {
		return err
	}
	// Parity is computed from all the data.
	required := make([]bool, len(shards))
	for i := range shards {
		required[i] = i == target || i < r.block.data && target >= r.block.data
		if !present[i] {
			shards[i] = shards[i][:0]
		}
	}
	return r.block.coder.ReconstructSome(shards, required)
}

// gather fetches as many shards as decoding takes, in parallel, and starts another
// for each that fails. It returns which shards it got. Those are enough to decode, or include the target.
func (r *Reader) gather(ctx context.Context, target int, offset uint64, shards [][]byte) (present []bool, err error) {
	type result struct {
		index int
		err   error
	}
	results := make(chan result)
	present = make([]bool, len(shards))
	untried := r.candidates()
	var problems []string
	got, running := 0, 0
	for {
		for ; got+running < r.block.data && len(untried) > 0 && !present[target]; running++ {
			i := untried[0]
			untried = untried[1:]
			go func() { results <- result{i, r.get(ctx, uint32(i+1), offset, shards[i])} }()
		}
		if running == 0 {
			break
		}
		done := <-results
		running--
		if done.err != nil {
			problems = append(problems, fmt.Sprintf("shard %d: %v", done.index+1, done.err))
			continue
		}
		present[done.index] = true
		got++
	}
	switch {
	case got == r.block.data || present[target]:
		return present, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	}
	slices.Sort(problems)
	return nil, rpc.Errorf(rpc.Code_NO_REPLICA, "only %d of the %d shards needed can be read (%s)",
		got, r.block.data, strings.Join(problems, "; "))
}

// candidates returns the indexes of all shards, those that have failed last.
func (r *Reader) candidates() []int {
	var sound, failed []int
	for i := range r.failed {
		if r.failed[i].Load() {
			failed = append(failed, i)
		} else {
			sound = append(sound, i)
		}
	}
	return append(sound, failed...)
}
