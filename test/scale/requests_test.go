package scale

import (
	"context"
	"math/rand/v2"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"dfs/client"
	"dfs/internal/require"
	"dfs/rpc"
)

// operation is something that a client does to files, which go by their numbers.
type operation struct {
	name string
	// pick returns the ith of so many different files, in the last eight trees.
	pick func(s shape, i, count int) (file int)
	do   func(s *site, ctx context.Context, file int) error
}

// operations work in this order, each on what those before it have left.
var operations = []operation{
	{"stat", shape.anywhere, (*site).stat},
	{"open", shape.anywhere, (*site).open},
	{"chmod", shape.anywhere, (*site).chmod},
	{"write", shape.anywhere, (*site).write},
	{"rename", shape.tenToADirectory, func(s *site, ctx context.Context, file int) error {
		return s.dfs.Rename(ctx, s.path(file), s.path(file)+".old")
	}},
	{"trash", shape.tenToADirectory, func(s *site, ctx context.Context, file int) error {
		return s.dfs.Remove(ctx, s.path(file)+".old")
	}},
}

// stride is a prime, so that it visits everything once.
const stride = 1_000_003

func (s shape) anywhere(i, _ int) int { return s.files - 1 - i*stride%(s.files-2*s.treeFiles()) }

// tenToADirectory is the same work at any size. The first removal from a directory costs
// the most, as it makes the directory's stand-in in the trash.
func (s shape) tenToADirectory(i, count int) int {
	picked, directories := count/10, (s.files-2*s.treeFiles())/filesInDay
	return s.files - 1 - i%picked*stride%directories*filesInDay - i/picked*10
}

func (s *site) stat(ctx context.Context, file int) error {
	_, err := s.dfs.Stat(ctx, s.path(file))
	return err
}

// open asks where a file's block is.
func (s *site) open(ctx context.Context, file int) error {
	reply, err := s.dfs.Do(ctx, &rpc.Request{Op: &rpc.Request_Open{Open: &rpc.Open{Ref: client.PathRef(s.path(file)), Access: 4}}})
	if err == nil && len(reply.Layout.Locations[0].Holders) != replicas {
		err = rpc.Errorf(rpc.Code_NO_REPLICA, "%s is at %v", s.path(file), reply.Layout.Locations[0].Holders)
	}
	return err
}

func (s *site) chmod(ctx context.Context, file int) error {
	return s.dfs.Chmod(ctx, s.path(file), 0o640)
}

// write makes a neighbour of a file, which takes two changes and three datanodes' reports.
func (s *site) write(ctx context.Context, file int) error {
	created, err := s.dfs.Do(ctx, createRequest(client.PathRef(s.path(file)+".new")))
	if err != nil {
		return err
	}
	if refusal := created.Grant.Refusal; refusal != nil {
		return refusal
	}
	for _, node := range created.Grant.Chain {
		s.fleet.byName[node.Name].change(&rpc.Replica{Block: created.Grant.Block, Length: sizeOf(file)})
	}
	_, err = s.dfs.Do(ctx, commitRequest(created, sizeOf(file)))
	return err
}

// load does an operation to so many files, with many in flight.
func (s *site) load(op operation, count int) { s.loadPart(op, 0, count, count) }

func (s *site) loadPart(op operation, from, to, count int) {
	const inFlight = 256
	var taken atomic.Int64
	taken.Store(int64(from))
	group, ctx := errgroup.WithContext(s.tb.Context())
	for range inFlight {
		group.Go(func() (err error) {
			for i := int(taken.Add(1)); i <= to && err == nil; i = int(taken.Add(1)) {
				err = op.do(s, ctx, op.pick(s.shape, i-1, count))
			}
			return err
		})
	}
	require.OK(s.tb, group.Wait())
}

// delays are how long requests took.
type delays struct{ opens, changes []time.Duration }

// probe has another client open one file and change another each millisecond, until some
// work is done. A request is timed from when it was due, so a stall counts against all
// that it holds up. The files are those of the second tree.
func (s *site) probe(work func()) *delays {
	took := new(delays)
	other := *s
	other.dfs = s.Client()
	ctx := s.tb.Context()
	require.OK(s.tb, other.chmod(ctx, s.treeFiles())) // starts its session

	// This process's own collections would be timed too.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))

	var mu sync.Mutex
	var requests sync.WaitGroup
	defer requests.Wait()
	request := func(due time.Time, do func(context.Context, int) error, times *[]time.Duration) {
		if err := do(ctx, s.treeFiles()+rand.IntN(s.treeFiles())); err != nil {
			s.tb.Error(err)
		}
		mu.Lock()
		defer mu.Unlock()
		*times = append(*times, time.Since(due))
	}
	var done atomic.Bool
	defer done.Store(true)
	requests.Go(func() {
		for next, last := time.Now(), false; !last; next = next.Add(time.Millisecond) {
			due := next
			time.Sleep(time.Until(due))
			requests.Go(func() { request(due, other.open, &took.opens) })
			requests.Go(func() { request(due, other.chmod, &took.changes) })
			last = done.Load()
		}
	})
	work()
	return took
}
