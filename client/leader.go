package client

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc"

	"dfs/rpc"
)

// failoverTimeout outlasts the wait for a leader whose disk hangs, and the election after it.
const failoverTimeout = 12 * time.Second

// leader waits a few seconds for a namenode to lead.
func (s *session) leader(ctx context.Context) (*namenode, error) {
	for start := time.Now(); ; {
		s.mu.Lock()
		stream, linked, why, patience := s.stream, s.linked, s.unreachable(), s.patience()
		s.mu.Unlock()
		if stream != nil {
			return stream.namenode, nil
		}
		if ctx.Err() != nil || time.Since(start) >= patience {
			return nil, why
		}
		select {
		case <-linked:
		case <-time.After(watchInterval):
		case <-ctx.Done():
		case <-s.stopped:
			return nil, errClosed
		}
	}
}

// patience returns how long a leader is worth waiting for. The session's lock is held.
func (s *session) patience() time.Duration {
	refused, several := s.trouble != nil && !transient(s.trouble), len(s.config.Namenodes) > 1
	switch {
	case refused && several:
		return connectTimeout / 2 // the refusal may be that of a namenode that has been removed
	case refused:
		return 0
	case s.trouble.GetCode() == rpc.Code_NOT_LEADER && several:
		return failoverTimeout
	}
	return connectTimeout
}

// leaderConn sends other gRPC calls to whichever namenode leads.
type leaderConn struct{ session *session }

func (l leaderConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	for firstFailure := (time.Time{}); ; time.Sleep(retryPause) {
		leader, err := l.session.leader(ctx)
		if err != nil {
			return err
		}
		err = l.whileLeading(ctx, leader, func(ctx context.Context) error {
			return leader.conn.Invoke(ctx, method, request, reply, options...)
		})
		if firstFailure.IsZero() {
			firstFailure = time.Now()
		}
		if !transient(err) || time.Since(firstFailure) > connectTimeout {
			return err
		}
	}
}

// whileLeading makes a call, and gives it up if the namenode is replaced: that one may never answer.
func (l leaderConn) whileLeading(ctx context.Context, leader *namenode, call func(context.Context) error) error {
	watched, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	var replaced bool
	watcher.Go(func() {
		defer cancel()
		replaced = l.awaitOtherLeader(watched, leader)
	})
	err := call(watched)
	cancel()
	watcher.Wait()
	if err != nil && replaced {
		return rpc.Errorf(rpc.Code_NOT_LEADER, "namenode %s did not answer, and no longer leads", leader.endpoint.Describe())
	}
	return rpc.AsError(err).Err()
}

// awaitOtherLeader returns true once the session has found another leader, and false when ctx ends.
func (l leaderConn) awaitOtherLeader(ctx context.Context, leader *namenode) bool {
	for {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(watchInterval):
		}
		l.session.busy.Raise() // an idle session is slow to notice a silent leader
		if stream := l.session.currentStream(); stream != nil && stream.namenode != leader {
			return true
		}
	}
}

func (l leaderConn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	leader, err := l.session.leader(ctx)
	if err != nil {
		return nil, err
	}
	return leader.conn.NewStream(ctx, desc, method, options...)
}
