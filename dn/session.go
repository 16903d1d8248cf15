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

	toReport wake.Signal // there is something to report
	urgent   wake.Signal // the report should be sent without waiting for more

	mu sync.Mutex // guards the fields below
	// changed holds only keys. Each replica's state is read when its report is made, so a
	// later report never has an older state.
	changed   map[store.Key]struct{}
	outcomes  []*rpc.Outcome
	heartbeat *rpc.Report
}

func newSession(n *node, stream rpc.Datanodes_AttachClient) *session {
	return &session{
		node: n, stream: stream, tasks: make(chan queuedTask, maxQueuedTasks),
		toReport: wake.New(), urgent: wake.New(), changed: map[store.Key]struct{}{},
	}
}

// sessions is the streams that are open.
type sessions struct {
	mu  sync.RWMutex // guards all; taken before a session's mu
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

// broadcast calls note for every session, under that session's lock, and has the session send a report.
func (ss *sessions) broadcast(note func(*session)) {
	ss.mu.RLock()
	defer ss.mu.RUnlock()
	for _, s := range ss.all {
		s.mu.Lock()
		note(s)
		s.mu.Unlock()
		s.toReport.Raise()
	}
}

func (ss *sessions) changed(key store.Key) {
	ss.broadcast(func(s *session) { s.changed[key] = struct{}{} })
}
