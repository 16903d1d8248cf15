package namespace

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"dfs/rpc"
)

// rewriter rewrites ten bytes at a time, at random places in a file that began as one extent.
type rewriter struct {
	*user
	random *rand.Rand
	file   *rpc.Attr
	grant  *rpc.Grant
	length uint64 // of the granted block
}

func newRewriter(u *user, size uint64) *rewriter {
	u.write("/f", size)
	leased := u.ok(&rpc.Lease{Inode: u.attr("/f").Inode, Block: rpc.Lease_FRESH})
	return &rewriter{user: u, random: rand.New(rand.NewPCG(1, 2)), file: leased.Attr, grant: leased.Grant}
}

// next returns a commit of some rewrites, each of which splits another extent in three.
func (r *rewriter) next(count int) *rpc.Commit {
	var offsets []uint64
	for range count {
		offsets = append(offsets, r.random.Uint64N(r.file.Size))
	}
	slices.Sort(offsets)
	commit, end := &rpc.Commit{Inode: r.file.Inode}, uint64(0)
	t := r.newTxn()
	for _, offset := range offsets {
		old := t.extents.after(t.inodes.get(r.file.Inode).pieces, offset)
		if old.offset < end || offset == old.offset || offset+10 >= old.end() {
			continue
		}
		end = old.end()
		commit.Splices = append(commit.Splices, &rpc.Splice{Start: old.offset, End: end, Extents: []*rpc.Extent{
			{Offset: old.offset, Length: offset - old.offset, Block: old.id, BlockOffset: old.blockOffset, Crc: r.random.Uint32()},
			{Offset: offset, Length: 10, Block: r.grant.Block, BlockOffset: r.length, Crc: r.random.Uint32()},
			{Offset: offset + 10, Length: end - offset - 10, Block: old.id, BlockOffset: old.blockOffset + offset + 10 - old.offset, Crc: r.random.Uint32()},
		}})
		r.length += 10
	}
	commit.Blocks = []*rpc.BlockUpdate{{Block: r.grant.Block, Length: r.length}}
	return commit
}

// BenchmarkScatteredRewrites times one rewrite, in a file that has had some before, and in commits of two sizes.
func BenchmarkScatteredRewrites(b *testing.B) {
	for _, before := range []uint64{2_000, 20_000, 200_000} {
		r := newRewriter(newCluster(b).login(0), 1<<30)
		for r.length < 10*before {
			r.ok(r.next(1000))
		}
		for _, size := range []int{1, 1000} {
			b.Run(fmt.Sprintf("after=%d/commit=%d", before, size), func(b *testing.B) {
				saved, length, rewrites := r.Clone(), r.length, 0
				for b.Loop() {
					b.StopTimer()
					r.State, r.length = saved.Clone(), length
					commit := r.next(size)
					rewrites += len(commit.Splices)
					b.StartTimer()
					r.ok(commit)
				}
				r.State, r.length = saved, length
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(rewrites), "ns/rewrite")
			})
		}
	}
}
