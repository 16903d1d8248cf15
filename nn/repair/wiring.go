package repair

import (
	"log/slog"
	"time"

	"dfs/internal/wake"
)

// New returns a follower that knows no datanode. It does not call the source.
func New(source Source, logger *slog.Logger, now time.Time) *Keeper {
	// Each part uses only parts that are made before it.
	lock, env, tick := new(priorityLock), newEnv(logger, now), wake.New()
	scans := &scanRequests{wake: tick}
	nodes := newRegistry(env, scans)
	replicas := newReplicaMap()
	queue := &workQueue{wake: tick, replicas: replicas}
	timers := &timers{env: env}
	excluded := new(exclusions)

	// State that is kept for single blocks.
	unconfirmed := &unconfirmedReplicas{env: env, nodes: nodes, replicas: replicas, timers: timers, byBlock: map[uint64]unconfirmedCommit{}}
	hot := &hotBlocks{env: env, nodes: nodes, timers: timers}
	encodings := &encodings{env: env, timers: timers}
	recent := &recentChanges{env: env, nodes: nodes}
	backoffs := &backoffs{env: env, timers: timers}
	open := new(openChains)
	tasks := &taskTable{env: env, queue: queue, backoffs: backoffs, encodings: encodings}

	// Finding out what blocks need.
	surveyor := &surveyor{
		source: source, env: env, nodes: nodes, replicas: replicas, excluded: excluded,
		unconfirmed: unconfirmed, hot: hot, encodings: encodings, recent: recent,
	}
	examiner := &examiner{
		env: env, surveyor: surveyor, replicas: replicas, queue: queue, timers: timers, tasks: tasks,
		unconfirmed: unconfirmed, hot: hot, encodings: encodings, recent: recent, backoffs: backoffs, chains: open,
	}
	scanner := &scanner{lock: lock, source: source, env: env, requests: scans, nodes: nodes, replicas: replicas, surveyor: surveyor, examiner: examiner}

	// Giving orders.
	proposal := new(proposal)
	targets := &targetPicker{env: env, nodes: nodes, tasks: tasks, excluded: excluded}
	copier := &copier{targets: targets, tasks: tasks, proposal: proposal}
	converter := &converter{env: env, targets: targets, tasks: tasks, copier: copier, backoffs: backoffs, proposal: proposal}
	balancer := &balancer{lock: lock, source: source, env: env, nodes: nodes, replicas: replicas, queue: queue, copier: copier}
	dispatcher := &dispatcher{
		lock: lock, env: env, queue: queue, replicas: replicas, surveyor: surveyor, examiner: examiner, scanner: scanner,
		proposal: proposal, targets: targets, copier: copier, deleter: &deleter{proposal}, converter: converter, balancer: balancer,
	}

	// Serving writers and datanodes.
	chains := &chainPicker{env: env, nodes: nodes, surveyor: surveyor, open: open, excluded: excluded}
	bookings := &bookings{env: env, nodes: nodes, chains: chains, open: open}
	monitor := &livenessMonitor{env: env, nodes: nodes, replicas: replicas, tasks: tasks, scans: scans, checked: now, picksHalved: now}
	reports := &reportHandler{
		lock: lock, env: env, nodes: nodes, monitor: monitor, replicas: replicas, surveyor: surveyor, examiner: examiner,
		scans: scans, queue: queue, tasks: tasks, hot: hot, bookings: bookings,
	}

	k := &Keeper{
		source: source, wake: tick, mu: lock, env: env,
		nodes: nodes, monitor: monitor, reports: reports, replicas: replicas,
		surveyor: surveyor, examiner: examiner, scans: scans, scanner: scanner,
		dispatcher: dispatcher, balancer: balancer, tasks: tasks, chains: chains, bookings: bookings,
		assembler: &assembler{env: env, nodes: nodes, surveyor: surveyor, queue: queue, targets: targets, tasks: tasks},
		termState: []termState{nodes, hot, encodings, recent, backoffs, open, tasks, balancer, dispatcher, bookings},
	}
	k.beginTerm(nil)
	scans.request(fullScan)
	return k
}
