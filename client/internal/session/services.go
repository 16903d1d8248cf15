package session

import (
	"context"
	"path"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"

	"dfs/internal/retry"
	"dfs/rpc"
)

// Services returns a connection to the gRPC services of whichever namenode leads.
func (s *Session) Services() grpc.ClientConnInterface {
	if s.config.BearersOnly {
		return bearerConn{leaderConn{s}}
	}
	return leaderConn{s}
}

// leaderSource is what leaderConn needs of a Session.
type leaderSource interface {
	awaitLeader(ctx context.Context) (*namenode, error)
	currentLeader() *namenode
	checkLeaderSoon()
}

// leaderConn sends gRPC calls to the leader. A namenode does not keep their replies, as it
// does for a session's changes. So a call is repeated only if it is idempotent, was never sent,
// or was refused before the leader did anything.
type leaderConn struct{ leaders leaderSource }

// isIdempotent says whether a second copy of a call has the effect and the answer of the first.
// A call that is not listed here is taken not to be.
func isIdempotent(method string, request any) bool {
	switch method {
	case rpc.Admin_Status_FullMethodName, rpc.Admin_Activity_FullMethodName,
		rpc.Admin_SetSettings_FullMethodName, rpc.Admin_Checkpoint_FullMethodName,
		rpc.Trust_ListCredentials_FullMethodName, rpc.Trust_ListTokens_FullMethodName,
		rpc.Trust_DescribeToken_FullMethodName, rpc.Trust_Remind_FullMethodName,
		rpc.Trust_ListNamenodes_FullMethodName, rpc.Trust_RotateAuthority_FullMethodName,
		rpc.Trust_IssueTicket_FullMethodName, rpc.Trust_RedeemTicket_FullMethodName: // tickets are not stored
		return true
	case rpc.Admin_SetSafeMode_FullMethodName:
		return request.(*rpc.SafeModeChange).GetAction() != rpc.SafeModeChange_ACCEPT_RESTORE
	case rpc.Admin_SetDuty_FullMethodName:
		return !request.(*rpc.DutyChange).GetForget()
	}
	return false
}

func (l leaderConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	idempotent := isIdempotent(method, request)
	backoff := retry.Backoff{First: retryPause, Longest: retryPause, Limit: ConnectTimeout}
	for {
		leader, err := l.leaders.awaitLeader(ctx)
		if err != nil {
			return err
		}
		if idempotent {
			err = l.invokeOn(ctx, leader, method, request, reply, options...)
		} else {
			var sent bool
			sent, err = l.invokeOnce(ctx, leader, method, request, reply, options)
			mayBeDone := sent && rpc.AsError(err).GetReason() != rpc.Error_NOTHING_DONE
			if mayBeDone && rpc.IsNoLeader(err) { // even NOT_LEADER can follow a change that the next leader commits
				return rpc.Errorf(rpc.Code_UNAVAILABLE,
					"the leading namenode failed during %s, which may or may not have been done: check before you repeat it (%v)", path.Base(method), err)
			}
		}
		if !rpc.IsNoLeader(err) {
			return err
		}
		if err := backoff.Wait(ctx, err); err != nil {
			return rpc.AsError(err)
		}
	}
}

// invokeOnce makes a call that cannot be repeated, and says whether it may have reached the
// namenode. It first checks that the namenode still leads, so that a failover which has already
// begun only delays the call.
func (l leaderConn) invokeOnce(ctx context.Context, leader *namenode, method string, request, reply any, options []grpc.CallOption) (sent bool, err error) {
	if err := l.invokeOn(ctx, leader, rpc.Admin_Status_FullMethodName, new(rpc.Empty), new(rpc.ClusterStatus)); rpc.IsNoLeader(err) {
		return false, err
	}
	var reached peer.Peer // gRPC fills it in only if the call was put on a connection
	err = l.invokeOn(ctx, leader, method, request, reply, append([]grpc.CallOption{grpc.Peer(&reached)}, options...)...)
	return reached.Addr != nil, err
}

// invokeOn makes a call. It stops waiting if another namenode takes the lead, as this one may never answer.
func (l leaderConn) invokeOn(ctx context.Context, leader *namenode, method string, request, reply any, options ...grpc.CallOption) error {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	var replaced bool
	watcher.Go(func() {
		defer cancel()
		replaced = l.awaitOtherLeader(ctx, leader)
	})
	err := leader.conn.Invoke(ctx, method, request, reply, options...)
	cancel()
	watcher.Wait()
	if err != nil && replaced {
		return rpc.Errorf(rpc.Code_NOT_LEADER, "namenode %s did not answer, and no longer leads", leader.endpoint.Describe())
	}
	return rpc.AsError(err).Err()
}

// awaitOtherLeader returns true once the session has found another leader, and false when ctx ends.
func (l leaderConn) awaitOtherLeader(ctx context.Context, leader *namenode) bool {
	for retry.Sleep(ctx, checkInterval) == nil {
		l.leaders.checkLeaderSoon()
		if current := l.leaders.currentLeader(); current != nil && current != leader {
			return true
		}
	}
	return false
}

func (l leaderConn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	leader, err := l.leaders.awaitLeader(ctx)
	if err != nil {
		return nil, err
	}
	return leader.conn.NewStream(ctx, desc, method, options...)
}
