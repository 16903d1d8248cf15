package repair

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"dfs/nn/namespace"
	"dfs/rpc"
)

// replica is what is truly on a simulated disk.
type replica struct {
	length  uint64
	coding  *rpc.Coding // of a shard
	corrupt bool
	noticed bool // the datanode knows that it is corrupt
}

// datanode keeps the promises of datanode.proto, and no more.
type datanode struct {
	*cluster
	info       *rpc.Datanode
	up, paused bool
	mute       bool // its reports wait
	idle       bool // its tasks wait
	capacity   uint64
	pace       rpc.Disk_Pace
	delayMs    uint32
	fileSystem string
	replicas   map[replicaKey]*replica
	obeys      *rpc.Position
	streams    []*connection
	tasks      []job
	hot        []*rpc.HotBlock
	lastBeat   time.Time
}

// connection is a stream, with the messages in flight each way.
type connection struct {
	nn        *namenode
	stream    *Stream
	number    uint64
	unnamed   []replicaKey
	complete  bool
	announced *rpc.Position
	reports   []sentReport
	orders    []sentOrders
}

type sentReport struct {
	*rpc.Report
	due time.Time
}

type sentOrders struct {
	*rpc.Orders
	issued, due time.Time
	applied     int                        // how much of the history their sender had
	blocks      map[uint64]namespace.Block // those to delete, as it saw them
}

type job struct {
	*rpc.Task
	connection *connection
	due        time.Time
}

func (dn *datanode) kill() {
	for _, s := range dn.streams {
		s.nn.Detach(s.stream)
	}
	dn.up, dn.paused, dn.streams, dn.tasks = false, false, nil, nil
}

func (dn *datanode) hangUp(s *connection) {
	s.nn.Detach(s.stream)
	dn.streams = slices.DeleteFunc(slices.Clone(dn.streams), func(other *connection) bool { return other == s })
}

func (dn *datanode) answers() bool { return dn.up && !dn.paused }

func (dn *datanode) keys() []replicaKey {
	return slices.SortedFunc(maps.Keys(dn.replicas), func(a, b replicaKey) int {
		return cmp.Or(cmp.Compare(a.block, b.block), cmp.Compare(a.shard, b.shard))
	})
}

func (dn *datanode) used() (bytes uint64) {
	for _, r := range dn.replicas {
		bytes += r.length
	}
	return bytes
}

func (dn *datanode) describe(key replicaKey) *rpc.Replica {
	message := key.message()
	r := dn.replicas[key]
	if r == nil {
		message.State = rpc.Replica_GONE
		return message
	}
	message.Length = r.length
	if r.noticed {
		message.State = rpc.Replica_CORRUPT
	}
	return message
}

// store changes or, with nil, removes a replica, and reports it.
func (dn *datanode) store(key replicaKey, r *replica) {
	dn.replicas[key] = r
	if r == nil {
		delete(dn.replicas, key)
	}
	for _, s := range dn.streams {
		dn.send(s, &rpc.Report{Replicas: []*rpc.Replica{dn.describe(key)}})
	}
}

func (dn *datanode) send(s *connection, report *rpc.Report) {
	s.number++
	report.Number, report.Obeys, report.Complete = s.number, dn.obeys, s.complete
	s.reports = append(s.reports, sentReport{report, dn.later()})
}

func (dn *datanode) beat(s *connection) {
	used := dn.used()
	disk := &rpc.Disk{FileSystem: dn.fileSystem, CapacityBytes: dn.capacity, UsedBytes: used, FreeBytes: dn.capacity - min(used, dn.capacity)}
	disk.Pace, disk.DelayMs = dn.pace, dn.delayMs
	dn.send(s, &rpc.Report{Disks: []*rpc.Disk{disk}, Hot: dn.hot})
}

func (dn *datanode) step() {
	if !dn.answers() {
		return
	}
	for _, nn := range dn.namenodes {
		if !slices.ContainsFunc(dn.streams, func(s *connection) bool { return s.nn == nn }) && !dn.mishap(2) {
			dn.attach(nn)
		}
	}
	for _, s := range dn.streams {
		for len(s.orders) > 0 && !s.orders[0].due.After(dn.now) {
			dn.obey(s, s.orders[0])
			s.orders = s.orders[1:]
		}
	}
	dn.tasks = slices.DeleteFunc(dn.tasks, dn.finish)
	beating := dn.now.Sub(dn.lastBeat) >= heartbeat
	if beating {
		dn.lastBeat = dn.now
	}
	for _, s := range dn.streams {
		dn.nameReplicas(s)
		if beating {
			dn.beat(s)
		}
		if !slices.Contains(dn.namenodes, s.nn) || !dn.deliver(s) {
			dn.hangUp(s)
		}
	}
}

func (dn *datanode) attach(nn *namenode) {
	stream, err := nn.Attach(&rpc.Registration{Node: dn.info}, dn.now)
	if err != nil {
		dn.Fatal(err)
	}
	s := &connection{nn: nn, stream: stream, unnamed: dn.keys()}
	dn.streams = append(dn.streams, s)
	dn.beat(s)
}

func (dn *datanode) nameReplicas(s *connection) {
	if s.complete {
		return
	}
	report, count := &rpc.Report{}, len(s.unnamed)
	if dn.mishap(2) {
		count /= 2
	}
	for _, key := range s.unnamed[:count] {
		if dn.replicas[key] != nil {
			report.Replicas = append(report.Replicas, dn.describe(key))
		}
	}
	s.unnamed = s.unnamed[count:]
	s.complete = len(s.unnamed) == 0
	dn.send(s, report)
}

// deliver hands the namenode the reports that are due, and says if the stream holds.
func (dn *datanode) deliver(s *connection) bool {
	var repeats []sentReport
	for len(s.reports) > 0 && !dn.mute && !s.reports[0].due.After(dn.now) {
		if len(s.reports) > 1 && dn.mishap(300) {
			s.reports[0], s.reports[1] = s.reports[1], s.reports[0]
		}
		sent := s.reports[0]
		s.reports = s.reports[1:]
		if s.nn.Report(s.stream, sent.Report, dn.now) != nil {
			return false
		}
		if dn.mishap(10) {
			repeats = append(repeats, sentReport{sent.Report, dn.now})
		}
	}
	s.reports = append(s.reports, repeats...)
	return true
}

func (dn *datanode) collectOrders(nn *namenode) {
	for _, s := range dn.streams {
		if s.nn != nn {
			continue
		}
		orders, _ := nn.TakeOrders(s.stream) // the next report finds out that the stream has ended
		if orders == nil && nn.position != nil && s.announced != nn.position {
			orders = &rpc.Orders{Position: nn.position}
		}
		if orders == nil {
			continue
		}
		s.announced = orders.Position
		sent := sentOrders{orders, dn.now, dn.later(), nn.applied, map[uint64]namespace.Block{}}
		for _, doomed := range orders.Delete {
			sent.blocks[doomed.Block] = nn.log.blocks[doomed.Block]
		}
		for _, task := range orders.Tasks {
			if nn.log.blocks[task.Block].State != namespace.Sealed {
				dn.Fatalf("a task for block %x, which is not sealed", task.Block)
			}
		}
		dn.ordered = append(dn.ordered, orders.Tasks...)
		s.orders = append(s.orders, sent)
	}
}

func (dn *datanode) obey(from *connection, orders sentOrders) {
	if orders.Position.Term < dn.obeys.GetTerm() {
		return
	}
	if orders.Position.Term > dn.obeys.GetTerm() {
		dn.obeys = orders.Position
		for _, s := range dn.streams {
			dn.beat(s)
		}
	}
	for _, doomed := range orders.Delete {
		key := replicaKey{doomed.Block, uint8(doomed.Shard)}
		old := dn.replicas[key]
		dn.store(key, nil)
		if old != nil {
			dn.checkDeletion(key, old, orders)
		}
	}
	for _, suspect := range orders.Verify {
		dn.verify(replicaKey{suspect.Block, uint8(suspect.Shard)})
	}
	for _, task := range orders.Tasks {
		dn.tasks = append(dn.tasks, job{task, from, dn.later()})
	}
}

func (dn *datanode) verify(key replicaKey) {
	if r := dn.replicas[key]; r != nil && r.corrupt && !r.noticed {
		r.noticed = true
		dn.store(key, r)
	}
}

func (dn *datanode) finish(task job) (done bool) {
	if dn.idle || task.due.After(dn.now) {
		return false
	}
	outcome := &rpc.Outcome{Task: task.Id}
	if !dn.readSources(task.Task, outcome) || dn.mishap(20) || !dn.produce(task.Task, outcome) {
		outcome.Error = rpc.Errorf(rpc.Code_IO, "the task failed")
	}
	dn.send(task.connection, &rpc.Report{Outcomes: []*rpc.Outcome{outcome}})
	return true
}

func (dn *datanode) readSources(task *rpc.Task, outcome *rpc.Outcome) (enough bool) {
	block, shards := namespace.Block{Length: task.BlockLength}, map[uint32]bool{}
	for _, source := range task.Sources {
		holder := dn.datanode(source.Node)
		r := holder.replicas[replicaKey{task.Block, uint8(source.Shard)}]
		block.Coding = task.Coding
		if source.Shard == 0 {
			block.Coding = nil
		}
		switch {
		case r == nil || !holder.answers():
		case r.corrupt:
			outcome.Corrupt = append(outcome.Corrupt, source)
		case r.isGood(block):
			shards[source.Shard] = true
		}
	}
	return shards[task.GetFetch()] || task.Coding != nil && !shards[0] && len(shards) >= int(task.Coding.Data)
}

func (dn *datanode) produce(task *rpc.Task, outcome *rpc.Outcome) bool {
	made := func(shard int) (replicaKey, *replica) {
		if shard == 0 {
			return replicaKey{task.Block, 0}, &replica{length: task.BlockLength}
		}
		return replicaKey{task.Block, uint8(shard)}, &replica{length: task.Coding.ShardLength(task.BlockLength), coding: task.Coding}
	}
	if task.GetEncode() == nil {
		dn.store(made(int(task.GetFetch())))
		return true
	}
	for i, info := range task.GetEncode().Targets {
		target := dn.datanode(info)
		if !target.answers() || dn.mishap(30) {
			return false
		}
		target.store(made(i + 1))
	}
	outcome.ShardCrcs = make([]uint32, task.Coding.Shards())
	return true
}
