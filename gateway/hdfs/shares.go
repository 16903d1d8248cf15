package hdfs

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"dfs/rpc"
)

const (
	maxConnections     = 8192
	maxUserConnections = 2048
	// requestMemory bounds the calls that one user has begun. Each counts as its frame, and as
	// callMemory more, which covers a small answer.
	requestMemory = 32 << 20
	callMemory    = 64 << 10
	// answerMemory bounds the user's large answers. It is apart from requestMemory, or calls
	// that had filled that would all wait for one another.
	answerMemory = 64 << 20
	blockMemory  = 512
	entryMemory  = 1024
	// morePatience is how long an answer that has memory waits for more. The other holders may be waiting too.
	morePatience = 5 * time.Second
)

// shares keeps one user from taking all of the gateway. Its methods may be called concurrently.
type shares struct {
	mu          sync.Mutex
	connections int
	byOwner     map[uint32]*share
}

// share is what the sockets of one uid are using.
type share struct {
	connections       int // shares.mu guards it
	requests, answers *semaphore.Weighted
}

func newShares() *shares { return &shares{byOwner: map[uint32]*share{}} }

// join counts a connection, until leave. It refuses one too many, but other users cannot keep root out.
func (s *shares) join(owner uint32) (*share, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := s.byOwner[owner]
	if own == nil {
		own = &share{requests: semaphore.NewWeighted(requestMemory), answers: semaphore.NewWeighted(answerMemory)}
	}
	if s.connections >= maxConnections && owner != 0 || own.connections >= maxUserConnections {
		return nil, rpc.Errorf(rpc.Code_UNAVAILABLE, "the gateway has %d connections, and uid %d has %d of them", s.connections, owner, own.connections)
	}
	s.byOwner[owner] = own
	s.connections++
	own.connections++
	return own, nil
}

func (s *shares) leave(owner uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := s.byOwner[owner]
	s.connections--
	own.connections--
	if own.connections == 0 {
		delete(s.byOwner, owner)
	}
}

func (s *shares) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.connections
}

// reserveAnswer takes memory from the user's share until the call is answered, and waits for it if
// it must. The advice is for an answer that can never fit. It may be called concurrently.
func (c *call) reserveAnswer(memory int64, advice string) error {
	c.reserving.Lock()
	defer c.reserving.Unlock()
	if c.heldForAnswer+memory > answerMemory {
		return rpc.Errorf(rpc.Code_TOO_BIG, "the answer needs more memory than the gateway has for one user: %s", advice)
	}
	ctx := c.ctx
	if c.heldForAnswer > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, morePatience)
		defer cancel()
	}
	if c.share.answers.Acquire(ctx, memory) != nil {
		return rpc.Errorf(rpc.Code_UNAVAILABLE, "other calls of uid %d hold the memory that the gateway has for one user: try again", c.owner)
	}
	c.heldForAnswer += memory
	return nil
}

// releaseMemory returns all that the call holds to the user's share.
func (c *call) releaseMemory() {
	c.share.requests.Release(c.heldForRequest)
	if c.heldForAnswer > 0 {
		c.share.answers.Release(c.heldForAnswer)
	}
}
