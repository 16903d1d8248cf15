package restore

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"dfs/internal/require"
	"dfs/internal/wake"
	"dfs/nn/memlog"
	"dfs/nn/replicated"
	"dfs/rpc"
)

type noTrust struct{}

func (noTrust) DropInvitations() error { return nil }
func (noTrust) Establish() error       { return nil }

func TestWhenARestoreIsAcceptedWithoutAnAdmin(t *testing.T) {
	all := []string{"a", "b", "c"}
	for name, test := range map[string]struct {
		heard                       []string
		wait                        time.Duration
		unreported, later, accepted bool
	}{
		"all are heard":                   {heard: all, accepted: true},
		"one holds a later block":         {heard: all, later: true},
		"none is heard":                   {wait: time.Hour},
		"a minority is heard":             {heard: all[:1], wait: time.Hour},
		"a majority has just been heard":  {heard: all[:2]},
		"a majority was heard long ago":   {heard: all[:2], wait: lateDatanodeWait, accepted: true},
		"the majority lacks a few blocks": {heard: all[:2], wait: time.Hour, unreported: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			log, record := memlog.New(t), new(Record)
			log.Applied = func(*rpc.Edit) { record.Load(log.State) }
			for _, name := range all {
				require.OK(t, replicated.Datanodes.Put(log.Term, name, &rpc.DatanodeRecord{Node: &rpc.Datanode{Name: name}}))
			}
			require.OK(t, Table.Put(log.Term, LatestKey, newRestore()))
			check := NewCheck(log.Term, Config{
				State: log.State, Record: record, MayConnect: func(string) bool { return true },
				Changed: new(wake.Broadcast), Logger: slog.New(slog.DiscardHandler),
			})
			for _, name := range test.heard {
				var replicas Replicas
				replicas.Inspect(log.State, record, &rpc.Report{Complete: true})
				replicas.unknown.Store(test.later && name == "b")
				check.NoteReplicas(name, &replicas)
			}
			time.Sleep(test.wait)
			require.OK(t, Acceptor{Check: check, Trust: noTrust{}}.AcceptIfNewest(func() bool { return !test.unreported }))
			if accepted := !check.Provisional(); accepted != test.accepted {
				t.Errorf("%s: accepted is %v", name, accepted)
			}
			refusal := rpc.AsError(check.RefuseIfProvisional())
			if retried := refusal.GetReason() == rpc.Error_NOTHING_DONE; retried != (!test.accepted && !check.Behind()) {
				t.Errorf("%s: the refusal %v has the reason %v", name, refusal, refusal.GetReason())
			}
		})
	}
}
