package nn

import (
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc"

	"dfs/internal/settings"
	"dfs/nn/namespace"
	"dfs/rpc"
	"dfs/rpc/transport"
)

type adminService struct {
	rpc.UnimplementedAdminServer
	*server
}

// confirmLead returns the term, once its state is known to be the newest.
func (s *server) confirmLead(ctx context.Context) (*term, error) {
	t := s.leading()
	if t == nil {
		return nil, errNotLeader
	}
	if err := t.checkCaller(transport.Peer(ctx)); err != nil {
		return nil, err
	}
	return t, t.log.Barrier(ctx)
}

// confirmLeadForMember is confirmLead for a call that any member of the cluster may make.
func (s *server) confirmLeadForMember(ctx context.Context) (*term, error) {
	if err := requireMember(transport.Peer(ctx)); err != nil {
		return nil, err
	}
	return s.confirmLead(ctx)
}

// administer runs one admin's action at a time on the leader.
func (s *server) administer(ctx context.Context, action func(*term) error) (*rpc.Empty, error) {
	if err := transport.Peer(ctx).Require(rpc.RoleAdmin); err != nil {
		return nil, err
	}
	t, err := s.confirmLead(ctx)
	if err != nil {
		return nil, err
	}
	t.registry.Lock()
	defer t.registry.Unlock()
	return &rpc.Empty{}, action(t)
}

func (a adminService) Status(ctx context.Context, _ *rpc.Empty) (*rpc.ClusterStatus, error) {
	t, err := a.confirmLeadForMember(ctx)
	if err != nil {
		return nil, err
	}
	return t.status(), nil
}

func (t *term) status() *rpc.ClusterStatus {
	t.checkStarted()
	mode := t.safeMode()
	status := &rpc.ClusterStatus{
		Cluster:        t.state.cluster(),
		Leader:         t.config.Name,
		SafeMode:       mode,
		SafeModeReason: t.explain(mode),
		Http:           t.config.HTTP,
		Health:         t.keeper.Health(),
		Namenodes:      t.namenodes(),
		Datanodes:      t.keeper.Nodes(),
		Settings:       t.state.Settings(),
		UpgradeStarted: t.state.upgradeStarted(),
		Level:          uint32(t.state.level()),
		LevelHeld:      t.levelIsHeld(),
		StatesSplit:    t.split.Load(),
		Sessions:       view(t.state, func(state *namespace.State) uint64 { return uint64(len(slices.Collect(state.Sessions()))) }),
	}
	status.Usage, status.Trash = t.state.usage()
	t.addClockOffsets(status)
	return status
}

func (a adminService) SetSettings(ctx context.Context, change *rpc.SettingsChange) (*rpc.Empty, error) {
	return a.administer(ctx, func(t *term) error {
		values := settings.Values{}
		maps.Copy(values, t.state.Settings())
		maps.Copy(values, change.Settings)
		if err := values.Check(); err != nil {
			return rpc.Errorf(rpc.Code_INVALID, "%v", err)
		}
		for name := range change.Settings {
			if !view(t.state, func(state *namespace.State) bool { return state.HasSetting(name) }) {
				return rpc.Errorf(rpc.Code_UNSUPPORTED, "%s needs a later feature level than the cluster's: dfs status says what to upgrade", name)
			}
		}
		return t.commit(&rpc.Edit{Op: &rpc.Edit_Configure{Configure: &rpc.Configure{Settings: change.Settings}}})
	})
}

func (a adminService) SetDuty(ctx context.Context, change *rpc.DutyChange) (*rpc.Empty, error) {
	return a.administer(ctx, func(t *term) error {
		record := datanodes.get(t.server, change.Node)
		switch {
		case record == nil:
			return rpc.Errorf(rpc.Code_NOT_FOUND, "there is no datanode %q: dfs status lists them", change.Node)
		case change.Forget:
			return t.forgetDatanode(change.Node)
		case change.Duty == rpc.Duty_DUTY_MAINTENANCE && change.Duration <= 0:
			return rpc.Errorf(rpc.Code_INVALID, "maintenance needs a duration")
		}
		record.Duty, record.Until, record.SteadyUntil = change.Duty, 0, 0
		if change.Duty == rpc.Duty_DUTY_MAINTENANCE {
			t.endMaintenanceAfter(record, time.Duration(change.Duration))
		}
		return datanodes.put(t, change.Node, record)
	})
}

func (t *term) forgetDatanode(name string) error {
	for _, node := range t.keeper.Nodes() {
		if node.Node.GetName() == name && !slices.Contains([]string{"stale", "dead", "decommissioned"}, node.State) {
			return rpc.Errorf(rpc.Code_BUSY, "datanode %s is %s: decommission it first", name, node.State)
		}
	}
	return datanodes.remove(t, name)
}

func (a adminService) Checkpoint(ctx context.Context, _ *rpc.Empty) (*rpc.Empty, error) {
	if err := transport.Peer(ctx).Require(rpc.RoleAdmin); err != nil {
		return nil, err
	}
	return &rpc.Empty{}, a.log.Checkpoint(ctx)
}

func (a adminService) Backup(_ *rpc.Empty, stream grpc.ServerStreamingServer[rpc.BackupPart]) error {
	ctx := stream.Context()
	if err := transport.Peer(ctx).Require(rpc.RoleAdmin); err != nil {
		return err
	}
	if _, err := a.confirmLead(ctx); err != nil {
		return err
	}
	return a.log.Backup(ctx, backupWriter{stream})
}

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

func (a adminService) RemoveNamenode(ctx context.Context, node *rpc.NamenodeName) (*rpc.Empty, error) {
	return a.administer(ctx, func(t *term) error {
		// A leader that removes itself can log nothing more, so its successor revokes it.
		if err := t.log.RemoveMember(ctx, node.Name); err != nil {
			return err
		}
		t.news.raise()
		if node.Name == t.config.Name {
			return nil
		}
		return t.revokeFormerNamenodes()
	})
}
