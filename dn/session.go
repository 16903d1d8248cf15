package dn

import (
	"slices"
	"sync"

	"dfs/dn/store"
	"dfs/internal/wake"
	"dfs/rpc"
)

// session is one stream to one namenode.
type session struct {
	node   *node
	stream rpc.Datanodes_AttachClient
	number uint64 // of the last report
	tasks  chan queuedTask

	news   wake.Signal // there is something to report
	urgent wake.Signal // and it should not wait for more

	mu sync.Mutex
	// changed holds only names. Each is looked up as its report is made, so a later
	// report is always the truer one.
	changed   map[store.Key]struct{}
	outcomes  []*rpc.Outcome
	heartbeat *rpc.Report
}

func newSession(n *node, stream rpc.Datanodes_AttachClient) *session {
	return &session{
		node: n, stream: stream, tasks: make(chan queuedTask, maxQueuedTasks),
		news: wake.New(), urgent: wake.New(), changed: map[store.Key]struct{}{},
	}
}

// sessions is the streams that are open.
type sessions struct {
	mu  sync.RWMutex
	all []*session
}

func (ss *sessions) add(s *session) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.all = append(ss.all, s)
}

func (ss *sessions) remove(s *session) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.all = slices.DeleteFunc(ss.all, func(other *session) bool { return other == s })
}

// tell gives news to every session.
func (ss *sessions) tell(note func(*session)) {
	ss.mu.RLock()
	defer ss.mu.RUnlock()
	for _, s := range ss.all {
		s.mu.Lock()
		note(s)
		s.mu.Unlock()
		s.news.Raise()
	}
}

func (ss *sessions) changed(key store.Key) {
	ss.tell(func(s *session) { s.changed[key] = struct{}{} })
}
