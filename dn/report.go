package dn

import (
	"context"
	"maps"
	"slices"
	"time"

	"dfs/dn/store"
	"dfs/internal/settings"
	"dfs/rpc"
)

const (
	// gatherTime is how long changes are collected for one report. A report costs a namenode
	// far more than a replica in it does. The delay holds up no reader, because a commit names the holders.
	gatherTime = 100 * time.Millisecond
	// reportReplicas bounds a report, and so how long it keeps a namenode busy.
	reportReplicas = 2000
)

// sendHeartbeats gives every session a heartbeat at each interval.
func (n *node) sendHeartbeats(ctx context.Context) {
	for {
		config := n.cluster.config()
		select {
		case <-ctx.Done():
			return
		case <-config.outdated:
		case <-n.heartbeatNow:
		case <-time.After(settings.HeartbeatInterval.Get(config.settings)):
		}
		heartbeat := n.diskAndLoadReport()
		heartbeat.Hot = n.hot.take()
		n.sessions.broadcast(func(s *session) {
			s.heartbeat = heartbeat
			s.urgent.Raise()
		})
	}
}

func (n *node) diskAndLoadReport() *rpc.Report {
	disks := n.store.Disks()
	for _, disk := range disks {
		disk.Scrubbed = n.scrubber.progress()
	}
	return &rpc.Report{Disks: disks, Load: &rpc.Load{
		Streams: uint32(n.streams.Load()), ReadBytes: n.readBytes.Load(), WrittenBytes: n.writtenBytes.Load(),
	}}
}

// report sends the registration and a full report, which lists every replica. From then
// on it reports changes, outcomes and heartbeats.
func (s *session) report(ctx context.Context) error {
	first := s.node.diskAndLoadReport()
	first.Registration = s.node.registration()
	if err := s.send(first); err != nil {
		return err
	}
	last := &rpc.Report{Complete: true, Obeys: s.node.cluster.known.Load().position()}
	keys := s.node.store.Keys()
	for {
		if err := s.sendReplicas(keys, last); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-s.toReport:
		}
		if !sleepOrWake(ctx, gatherTime, s.urgent) {
			return ctx.Err()
		}
		keys, last = s.takeChanges()
	}
}

// takeChanges returns the replicas that changed, and a report that must follow them.
func (s *session) takeChanges() ([]store.Key, *rpc.Report) {
	// Read the position first. All that was deleted for earlier leaders is then among the changes.
	obeys := s.node.cluster.known.Load().position()
	s.mu.Lock()
	changed, outcomes, heartbeat := s.changed, s.outcomes, s.heartbeat
	s.changed, s.outcomes, s.heartbeat = map[store.Key]struct{}{}, nil, nil
	s.mu.Unlock()
	return slices.Collect(maps.Keys(changed)), &rpc.Report{
		Obeys: obeys, Outcomes: outcomes, Disks: heartbeat.GetDisks(), Load: heartbeat.GetLoad(), Hot: heartbeat.GetHot(),
	}
}

// sendReplicas reports on replicas, in as many messages as that takes. They go in the order
// of the namenode's block map, so datanodes that report together use the same part of it.
func (s *session) sendReplicas(keys []store.Key, last *rpc.Report) error {
	slices.SortFunc(keys, store.Key.Compare)
	for ; len(keys) > reportReplicas; keys = keys[reportReplicas:] {
		if err := s.send(&rpc.Report{Replicas: s.describe(keys[:reportReplicas])}); err != nil {
			return err
		}
	}
	last.Replicas = s.describe(keys)
	return s.send(last)
}

func (s *session) describe(keys []store.Key) []*rpc.Replica {
	replicas, backing := make([]*rpc.Replica, len(keys)), make([]rpc.Replica, len(keys))
	for i, key := range keys {
		r := &backing[i]
		r.Block, r.Shard = key.Block, key.Shard
		r.State, r.Length = s.node.store.Stat(key)
		replicas[i] = r
	}
	return replicas
}

func (s *session) send(report *rpc.Report) error {
	s.number++
	report.Number, report.Time = s.number, time.Now().UnixNano()
	return s.stream.Send(report)
}
