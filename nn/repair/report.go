package repair

import (
	"cmp"
	"math"

	"dfs/nn/blockmap"
	"dfs/nn/namespace"
	"dfs/rpc"
)

// reportHandler applies datanodes' reports: it passes each part of a report to the type
// that tracks it, and has the blocks examined. It has no state of its own.
type reportHandler struct {
	lock     *priorityLock
	env      *env
	nodes    *registry
	monitor  *livenessMonitor
	replicas *replicaMap
	surveyor *surveyor
	examiner *examiner
	scans    *scanRequests
	queue    *workQueue
	tasks    *taskTable
	hot      *hotBlocks
	bookings *bookings
}

// handle applies a stream's next report. The caller holds the lock as a background
// worker, and handle releases it for a moment after each batch of work.
func (h *reportHandler) handle(stream *Stream, report *rpc.Report) error {
	n := stream.node
	switch {
	case stream.ended != nil || report.Number <= stream.number:
		return stream.ended // a repeated report says nothing new
	case report.Number != stream.number+1:
		h.monitor.endStream(n, rpc.Errorf(rpc.Code_INVALID, "datanode %s sent report %d after report %d", n.name(), report.Number, stream.number))
		return stream.ended
	}
	stream.number = report.Number
	h.monitor.noteHeard(n)

	work := 0
	for i, replica := range report.Replicas {
		if i%blockmap.PrefetchBatch == 0 {
			h.replicas.prefetch(report.Replicas[i:])
		}
		work = h.yield(work + h.applyReplica(stream, replica))
		if stream.ended != nil {
			return stream.ended
		}
	}
	h.applyNodeState(stream, report)
	for _, outcome := range report.Outcomes {
		work = h.yield(work + h.applyOutcome(stream, outcome))
		if stream.ended != nil {
			return stream.ended
		}
	}
	for _, hot := range report.Hot {
		work = h.yield(work + h.applyReaders(hot))
		if stream.ended != nil {
			return stream.ended
		}
	}
	return nil
}

// yield lets other callers in if a batch of work is done, and returns the work done in the
// current hold of the lock. Those callers may end the stream.
func (h *reportHandler) yield(work int) int {
	if !h.lock.batchDone(work) {
		return work
	}
	h.lock.unlockInBackground()
	h.lock.lockInBackground()
	return 0
}

func (h *reportHandler) applyReplica(stream *Stream, reported *rpc.Replica) (work int) {
	if reported.GetShard() > blockmap.MaxShard || reported.GetLength() > math.MaxUint32 {
		return 1 // no policy or block size makes such a replica
	}
	id := reported.GetBlock()
	if !stream.complete {
		// During a full report the blocks are not looked up in the namespace. One scan
		// does that afterwards, for many nodes at once.
		entry := &h.surveyor.loadAs(namespace.Block{ID: id}, namespace.Unknown).entry
		h.replicas.replace(entry, stream, reported)
		h.replicas.Store(id, *entry)
		h.scans.fullReportSeen = true
		return 1 + len(entry.Replicas)/4
	}
	s := h.surveyor.load(id)
	stream.node.disks.grow(h.replicas.replace(&s.entry, stream, reported))
	switch reported.GetState() {
	case rpc.Replica_GONE:
		if stream.confirmDeletion(replicaKey{id, uint8(reported.Shard)}, h.env.now) {
			h.queue.wakeIfWaiting()
		}
	case rpc.Replica_CORRUPT:
		h.env.logger.Warn("replica is corrupt", "datanode", stream.node.name(), "block", blockName(id), "shard", reported.Shard)
	}
	return h.examiner.examine(s)
}

// applyNodeState takes what a report says of the node itself. It must come after the
// report's replicas, because `complete` and `obeys` say that those have been reported.
func (h *reportHandler) applyNodeState(stream *Stream, report *rpc.Report) {
	n := stream.node
	if len(report.Disks) > 0 {
		n.disks.set(report.Disks)
		h.nodes.updatePaces(n)
		h.bookings.noteMeasured(n)
	}
	if report.Load != nil {
		n.load = report.Load
	}
	if report.Obeys != nil && !sameTerm(report.Obeys, stream.obeys) {
		stream.obeys = report.Obeys
		h.scans.request(partialScan)
	}
	if report.Complete && !stream.complete {
		stream.complete = true
		h.replicas.dropHolders(n, 1)
	}
	if stream.complete && n.liveness != live {
		h.monitor.makeLive(n)
	}
}

func (h *reportHandler) applyOutcome(stream *Stream, outcome *rpc.Outcome) (work int) {
	block, known := h.tasks.finish(stream, outcome)
	if !known {
		return 1
	}
	for _, source := range outcome.Corrupt {
		h.suspect(cmp.Or(source.GetBlock(), block), source.GetShard(), source.GetNode().GetName())
	}
	return h.examiner.examineID(block)
}

func (h *reportHandler) applyReaders(report *rpc.HotBlock) (work int) {
	if !h.hot.matters(report) {
		return 1
	}
	s := h.surveyor.survey(report.GetBlock())
	if !h.hot.noteReaders(s, report) {
		return 1
	}
	return h.examiner.examine(s)
}

// suspect has a node verify a copy that a reader or another datanode found corrupt.
func (h *reportHandler) suspect(block uint64, shard uint32, name string) {
	if n := h.nodes.byName[name]; n != nil && n.stream != nil && h.env.position != nil {
		n.stream.orderVerification(h.surveyor.survey(block), shard)
	}
}
