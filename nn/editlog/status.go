package editlog

import (
	"context"
	"fmt"
	"log/slog"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

// view is what Run's goroutine shows to the others. It is never changed in place.
type view struct {
	log, member uint64
	leader      *rpc.Member
	members     []*rpc.NamenodeStatus
}

// Leader returns the member that is believed to lead, or nil. Do not change it.
func (l *Log[T]) Leader() *rpc.Member { return l.view.Load().leader }

// Members describes the members. Only the leader knows their liveness and lag.
func (l *Log[T]) Members() []*rpc.NamenodeStatus {
	var members []*rpc.NamenodeStatus
	for _, member := range l.view.Load().members {
		members = append(members, proto.CloneOf(member))
	}
	return members
}

func (l *Log[T]) publish() {
	next := &view{log: l.state.Log, member: l.state.Member}
	var matches map[uint64]uint64
	if l.leading != 0 {
		matches = l.matches()
	}
	for _, member := range l.members {
		self := member.Id == l.state.Member
		status := &rpc.NamenodeStatus{
			Name: member.Name, Endpoint: l.route(member.Id).Endpoint, Voter: member.Voter, Live: self || l.peers[member.Id].live(),
			CheckpointNode: member.CheckpointNode,
		}
		if self {
			status.Http = l.config.HTTP
		} else if p := l.peers[member.Id]; p != nil {
			status.Http = p.caller.GetHttp()
		}
		if match, known := matches[member.Id]; known && !self {
			status.Lag = l.applied.index - min(match, l.applied.index)
		}
		next.members = append(next.members, status)
	}
	if l.leader != l.state.Member || l.state.Term != l.resigned {
		next.leader = l.route(l.leader)
	}
	l.view.Store(next)
	l.leadsAlone.Store(l.leading != 0 && l.isOnlyVoter())
}

// raftLogger makes debug messages of Raft's running commentary.
type raftLogger struct{ logger *slog.Logger }

func (r raftLogger) logf(level slog.Level, format string, args []any) {
	if ctx := context.Background(); r.logger.Enabled(ctx, level) {
		r.logger.Log(ctx, level, "raft: "+fmt.Sprintf(format, args...))
	}
}

func (r raftLogger) Debug(args ...any)                   { r.Debugf("%v", args) }
func (r raftLogger) Info(args ...any)                    { r.Infof("%v", args) }
func (r raftLogger) Warning(args ...any)                 { r.Warningf("%v", args) }
func (r raftLogger) Error(args ...any)                   { r.Errorf("%v", args) }
func (r raftLogger) Fatal(args ...any)                   { r.Panicf("%v", args) }
func (r raftLogger) Panic(args ...any)                   { r.Panicf("%v", args) }
func (r raftLogger) Debugf(format string, args ...any)   { r.logf(slog.LevelDebug-1, format, args) }
func (r raftLogger) Infof(format string, args ...any)    { r.logf(slog.LevelDebug, format, args) }
func (r raftLogger) Warningf(format string, args ...any) { r.logf(slog.LevelWarn, format, args) }
func (r raftLogger) Errorf(format string, args ...any)   { r.logf(slog.LevelError, format, args) }
func (r raftLogger) Fatalf(format string, args ...any)   { r.Panicf(format, args...) }
func (r raftLogger) Panicf(format string, args ...any)   { panic(fmt.Sprintf("raft: "+format, args...)) }
