package session

import (
	"context"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"

	"dfs/internal/require"
	"dfs/rpc"
)

// script answers gRPC calls. It fails the first call of one method, and records every call.
type script struct {
	failing string
	code    rpc.Code
	reason  rpc.Error_Reason

	mu    sync.Mutex
	calls []string
}

func (s *script) handle(_ any, stream grpc.ServerStream) error {
	method, _ := grpc.MethodFromServerStream(stream)
	method = path.Base(method)
	s.mu.Lock()
	fails := method == s.failing && !slices.Contains(s.calls, method)
	s.calls = append(s.calls, method)
	s.mu.Unlock()
	if fails {
		return &rpc.Error{Code: s.code, Reason: s.reason}
	}
	return stream.SendMsg(new(rpc.Empty))
}

func (s *script) expect(t *testing.T, want ...string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.calls, want) {
		t.Errorf("the namenode got %v, want %v", s.calls, want)
	}
}

func TestACallThatIsNotIdempotentIsSentOnce(t *testing.T) {
	for method, request := range map[string]any{
		rpc.Trust_Invite_FullMethodName:         new(rpc.InviteRequest),
		rpc.Trust_IssueToken_FullMethodName:     new(rpc.InviteRequest),
		rpc.Trust_RevokeToken_FullMethodName:    new(rpc.Token),
		rpc.Admin_Upgrade_FullMethodName:        &rpc.UpgradeChange{Step: rpc.UpgradeChange_ROLL_BACK},
		rpc.Admin_RemoveNamenode_FullMethodName: new(rpc.NamenodeName),
		rpc.Admin_SetDuty_FullMethodName:        &rpc.DutyChange{Forget: true},
		rpc.Admin_SetSafeMode_FullMethodName:    &rpc.SafeModeChange{Action: rpc.SafeModeChange_ACCEPT_RESTORE},
	} {
		for _, code := range []rpc.Code{rpc.Code_NOT_LEADER, rpc.Code_UNAVAILABLE} {
			script := &script{failing: path.Base(method), code: code}
			err := connect(t, startFake(t, true, script.handle)).Services().Invoke(t.Context(), method, request, new(rpc.Empty))
			require.Code(t, err, rpc.Code_UNAVAILABLE)
			if !strings.Contains(err.Error(), "may or may not have been done") {
				t.Errorf("the error does not say that the outcome is unknown: %v", err)
			}
			script.expect(t, "Status", script.failing)
		}
	}
}

func TestAnIdempotentCallIsRepeated(t *testing.T) {
	script := &script{failing: "SetSettings", code: rpc.Code_NOT_LEADER}
	admin := rpc.NewAdminClient(connect(t, startFake(t, true, script.handle)).Services())
	_, err := admin.SetSettings(t.Context(), new(rpc.SettingsChange))
	require.OK(t, err)
	script.expect(t, "SetSettings", "SetSettings")
}

func invite(ctx context.Context, s *Session) error {
	_, err := rpc.NewTrustClient(s.Services()).Invite(ctx, new(rpc.InviteRequest))
	return err
}

func TestACallThatIsNotIdempotentWaitsForAFailoverThatHasBegun(t *testing.T) {
	script := &script{failing: "Status", code: rpc.Code_NOT_LEADER}
	require.OK(t, invite(t.Context(), connect(t, startFake(t, true, script.handle))))
	script.expect(t, "Status", "Status", "Invite")
}

func TestACallThatIsNotIdempotentIsRepeatedIfNothingWasDone(t *testing.T) {
	script := &script{failing: "Invite", code: rpc.Code_UNAVAILABLE, reason: rpc.Error_NOTHING_DONE}
	require.OK(t, invite(t.Context(), connect(t, startFake(t, true, script.handle))))
	script.expect(t, "Status", "Invite", "Status", "Invite")
}

func TestARefusalIsReportedAsItIs(t *testing.T) {
	script := &script{failing: "Invite", code: rpc.Code_ACCESS_DENIED}
	require.Code(t, invite(t.Context(), connect(t, startFake(t, true, script.handle))), rpc.Code_ACCESS_DENIED)
	script.expect(t, "Status", "Invite")
}

func TestACallThatALeaderNeverAnsweredIsNotSentToTheNext(t *testing.T) {
	t.Parallel()
	script := new(script)
	next := startFake(t, false, script.handle)
	arrived := make(chan struct{})
	hung := startFake(t, true, func(_ any, stream grpc.ServerStream) error {
		if method, _ := grpc.MethodFromServerStream(stream); method == rpc.Trust_Invite_FullMethodName {
			close(arrived)
			<-stream.Context().Done()
		}
		return stream.SendMsg(new(rpc.Empty))
	})
	s, outcome := connect(t, hung, next), make(chan error, 1)
	go func() { outcome <- invite(t.Context(), s) }()
	select {
	case <-arrived:
	case err := <-outcome:
		t.Fatalf("the call ended early: %v", err)
	}
	hung.silent.Store(true)
	next.leads.Store(true)
	require.Code(t, <-outcome, rpc.Code_UNAVAILABLE)
	script.expect(t)
}
