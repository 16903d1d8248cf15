package nn

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/grpc"

	"dfs/internal/settings"
	"dfs/nn/fsck"
	"dfs/nn/namespace"
	"dfs/nn/replicated"
	"dfs/nn/trust"
	"dfs/rpc"
	"dfs/rpc/transport"
)

// adminService serves rpc.Admin. Each call passes the gate, and goes to the part whose job it is.
type adminService struct {
	rpc.UnimplementedAdminServer
	*server
	gate trust.Gate[*term]
}

func newAdminService(s *server) adminService {
	return adminService{server: s, gate: func() (*term, *trust.Leader) {
		if t := s.leading(); t != nil {
			return t, t.trust
		}
		return nil, nil
	}}
}

func (a adminService) Status(ctx context.Context, _ *rpc.Empty) (*rpc.ClusterStatus, error) {
	t, err := a.gate.Member(ctx)
	if err != nil {
		return nil, err
	}
	status := a.status(t)
	status.Hdfs = a.activity.Gateways()
	return status, nil
}

func (a adminService) Activity(ctx context.Context, request *rpc.ActivityRequest) (*rpc.ClusterActivity, error) {
	admit := a.gate.Member
	if request.Clients {
		admit = a.gate.Admin
	}
	if _, err := admit(ctx); err != nil {
		return nil, err
	}
	return a.activity.Describe(request.Clients), nil
}

func (a adminService) Fsck(request *rpc.FsckRequest, stream grpc.ServerStreamingServer[rpc.FileHealth]) error {
	ctx := stream.Context()
	if _, err := a.gate.AnyRole(ctx); err != nil {
		return err
	}
	caller, err := a.trust.Caller(transport.Peer(ctx), request.Caller)
	if err != nil {
		return err
	}
	checker := fsck.Checker{State: a.state, Judge: a.keeper.Judge, Caller: caller, Send: stream.Send}
	return checker.Run(ctx, request)
}

func (a adminService) SetSafeMode(ctx context.Context, change *rpc.SafeModeChange) (*rpc.Empty, error) {
	return a.gate.Administer(ctx, func(t *term) error { return t.safeMode.Do(change.Action) })
}

func (a adminService) Upgrade(ctx context.Context, change *rpc.UpgradeChange) (*rpc.Empty, error) {
	return a.gate.Administer(ctx, func(t *term) error { return t.upgrade.Do(change.Step) })
}

func (a adminService) SetDuty(ctx context.Context, change *rpc.DutyChange) (*rpc.Empty, error) {
	return a.gate.Administer(ctx, func(t *term) error { return a.datanodes.SetDuty(t, change) })
}

func (a adminService) RemoveNamenode(ctx context.Context, node *rpc.NamenodeName) (*rpc.Empty, error) {
	return a.gate.Administer(ctx, func(t *term) error { return t.trust.RemoveNamenode(ctx, node.Name) })
}

func (a adminService) SetSettings(ctx context.Context, change *rpc.SettingsChange) (*rpc.Empty, error) {
	return a.gate.Administer(ctx, func(t *term) error {
		values := settings.Values{}
		maps.Copy(values, a.state.Settings())
		maps.Copy(values, change.Settings)
		if err := values.Check(); err != nil {
			return rpc.Errorf(rpc.Code_INVALID, "%v", err)
		}
		for name := range change.Settings {
			if !replicated.View(a.state, func(state *namespace.State) bool { return state.HasSetting(name) }) {
				return rpc.Errorf(rpc.Code_UNSUPPORTED, "%s needs a later feature level than the cluster's: dfs status says what to upgrade", name)
			}
		}
		return t.Commit(&rpc.Edit{Op: &rpc.Edit_Configure{Configure: &rpc.Configure{Settings: change.Settings}}})
	})
}

func (a adminService) Checkpoint(ctx context.Context, _ *rpc.Empty) (*rpc.Empty, error) {
	if err := transport.Peer(ctx).Require(rpc.RoleAdmin); err != nil {
		return nil, err
	}
	return &rpc.Empty{}, a.log.Checkpoint(ctx)
}

func (a adminService) Backup(_ *rpc.Empty, stream grpc.ServerStreamingServer[rpc.BackupPart]) error {
	if _, err := a.gate.Admin(stream.Context()); err != nil {
		return err
	}
	return a.log.Backup(stream.Context(), backupWriter{stream})
}

// backupWriter sends an image in messages of up to 1 MiB.
type backupWriter struct {
	stream grpc.ServerStreamingServer[rpc.BackupPart]
}

func (w backupWriter) Write(data []byte) (int, error) {
	for part := range slices.Chunk(data, 1<<20) {
		if err := w.stream.Send(&rpc.BackupPart{Data: part}); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}
