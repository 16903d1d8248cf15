package hdfs

import (
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"dfs/rpc"
)

const (
	maxConnections     = 8192
	maxUserConnections = 2048
	// userMemory bounds what one user's calls hold. A call counts as its frame, and as callMemory
	// more. One that describes many blocks also counts blockMemory for each.
	userMemory  = 64 << 20
	callMemory  = 128 << 10
	blockMemory = 512
	// sharePatience is how long a call waits for more memory. The calls that hold it may all be waiting too.
	sharePatience = 5 * time.Second
)

// shares keeps one user from taking all of the gateway. Its methods may be called concurrently.
type shares struct {
	mu          sync.Mutex
	connections int
	byOwner     map[uint32]*share
}

// share is what the sockets of one uid are using.
type share struct {
	connections int // shares.mu guards it
	memory      *semaphore.Weighted
}

func newShares() *shares { return &shares{byOwner: map[uint32]*share{}} }

// join counts a connection, until leave. It refuses one too many.
func (s *shares) join(owner uint32) (*share, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := s.byOwner[owner]
	if own == nil {
		own = &share{memory: semaphore.NewWeighted(userMemory)}
	}
	if s.connections >= maxConnections || own.connections >= maxUserConnections {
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
