package repair

import (
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"dfs/internal/settings"
	"dfs/nn/namespace"
	"dfs/rpc"
)

const (
	heartbeat = time.Second
	deadAfter = 20 * time.Second
	mib       = 1 << 20

	// Block ids of the logged epoch, and of one that the log never had.
	loggedEpoch, foreignEpoch = 7 << 32, 9 << 32
)

// fakeLog is the blocks of a namespace.
type fakeLog struct {
	blocks   map[uint64]namespace.Block
	last     uint64 // the newest id made
	settings settings.Values
}

func (l *fakeLog) Block(id uint64) (namespace.Block, namespace.Liveness) {
	if block, ok := l.blocks[id]; ok {
		return block, namespace.Live
	}
	if id > loggedEpoch && id <= l.last {
		return namespace.Block{}, namespace.Freed
	}
	return namespace.Block{}, namespace.Unknown
}

func (l *fakeLog) AppendBlocks(blocks []namespace.Block, from uint64, limit int) []namespace.Block {
	for id := max(from, loggedEpoch); id <= l.last && len(blocks) < limit; id++ {
		if block, ok := l.blocks[id]; ok {
			blocks = append(blocks, block)
		}
	}
	return blocks
}

func (l *fakeLog) BlockCount() uint64        { return uint64(len(l.blocks)) }
func (l *fakeLog) Settings() settings.Values { return l.settings }

// namenode is a Keeper with its own, perhaps lagging, copy of the log.
type namenode struct {
	*Keeper
	log      fakeLog
	applied  int
	position *rpc.Position // while it believes that it leads
	starting bool
}

// cluster simulates namenodes, datanodes, clients and the network between them,
// and fails the test at the first order that endangers data.
type cluster struct {
	testing.TB
	random   *rand.Rand
	now      time.Time
	settings settings.Values
	// maxDelay bounds how long a message or a task takes. Above zero, reports are
	// also repeated and reordered, and tasks fail.
	maxDelay time.Duration
	safeMode bool
	// refusals counts down the conversions that the log is to refuse.
	refusals int

	history   []namespace.BlockChange
	records   []*rpc.DatanodeRecord
	term      uint64
	leader    *namenode
	namenodes []*namenode
	datanodes []*datanode

	losses    map[uint64][]time.Time // when faults destroyed copies of each block
	discarded bool
	ordered   []*rpc.Task // every task so far
}

// newCluster starts a datanode in each named rack.
func newCluster(t testing.TB, seed uint64, racks ...string) *cluster {
	c := &cluster{
		TB:       t,
		random:   rand.New(rand.NewPCG(seed, 0)),
		now:      time.Unix(1e9+int64(seed), 0),
		settings: settings.Values{"heartbeat_interval": int64(heartbeat), "dead_after": int64(deadAfter)},
		losses:   map[uint64][]time.Time{},
	}
	c.elect(c.addNamenode())
	for _, rack := range racks {
		c.addDatanode(rack)
	}
	c.run(time.Second)
	return c
}

func (c *cluster) addNamenode() *namenode {
	nn := &namenode{log: fakeLog{blocks: map[uint64]namespace.Block{}, last: loggedEpoch, settings: c.settings}, starting: true}
	nn.Keeper = New(&nn.log, slog.New(slog.DiscardHandler), c.now)
	nn.SetNodes(c.records, c.now)
	c.namenodes = append(c.namenodes, nn)
	return nn
}

// elect makes a new leader. The old one does not find out until it is deposed.
func (c *cluster) elect(nn *namenode) {
	c.catchUp(nn, len(c.history))
	c.term++
	c.leader, nn.position = nn, &rpc.Position{Term: c.term}
	nn.Lead(nn.position)
}

func (c *cluster) depose(nn *namenode) {
	nn.position = nil
	nn.Follow()
}

func (c *cluster) restartNamenode(old *namenode) {
	c.namenodes = slices.DeleteFunc(c.namenodes, func(nn *namenode) bool { return nn == old })
	if nn := c.addNamenode(); old == c.leader {
		c.elect(nn)
	}
}

func (c *cluster) catchUp(nn *namenode, until int) {
	changes := c.history[nn.applied:until]
	for _, change := range changes {
		nn.log.blocks[change.Block.ID] = change.Block
		if change.Freed {
			delete(nn.log.blocks, change.Block.ID)
		}
		nn.log.last = max(nn.log.last, change.Block.ID)
	}
	nn.applied = until
	nn.Changed(changes)
}

func (c *cluster) log(change namespace.BlockChange) {
	c.history = append(c.history, change)
	c.catchUp(c.leader, len(c.history))
}

func (c *cluster) block(id uint64) namespace.Block { return c.leader.log.blocks[id] }
func (c *cluster) blockIDs() []uint64              { return slices.Sorted(maps.Keys(c.leader.log.blocks)) }

// edit logs a change to a block, if it is live.
func (c *cluster) edit(id uint64, change func(*namespace.Block), holders ...string) {
	if block, ok := c.leader.log.blocks[id]; ok {
		change(&block)
		c.log(namespace.BlockChange{Block: block, Holders: holders})
	}
}

func (c *cluster) setReplication(id uint64, replicas int) {
	c.edit(id, func(block *namespace.Block) { block.Replication = replicas })
}

func (c *cluster) setCoding(id uint64, policy string) {
	coding, err := rpc.ParseCoding(policy)
	if err != nil {
		c.Fatal(err)
	}
	c.edit(id, func(block *namespace.Block) { block.WantCoding = coding })
}

func (c *cluster) free(id uint64) { c.log(namespace.BlockChange{Block: c.block(id), Freed: true}) }

func (c *cluster) setDuty(dn *datanode, duty rpc.Duty, until time.Time) {
	record := &rpc.DatanodeRecord{Node: dn.info, Duty: duty}
	if !until.IsZero() {
		record.Until = until.UnixNano()
	}
	c.records[slices.Index(c.datanodes, dn)] = record
	for _, nn := range c.namenodes {
		nn.SetNodes(c.records, c.now)
	}
}

func (c *cluster) addDatanode(rack string) *datanode {
	name := fmt.Sprintf("dn%d", len(c.datanodes)+1)
	info := &rpc.Datanode{Name: name, Place: &rpc.Place{Rack: "/" + rack, Machine: name}}
	dn := &datanode{cluster: c, info: info, up: true, capacity: 1 << 40, replicas: map[replicaKey]*replica{}}
	c.datanodes, c.records = append(c.datanodes, dn), append(c.records, nil)
	c.setDuty(dn, rpc.Duty_DUTY_SERVE, time.Time{})
	return dn
}

func (c *cluster) datanode(info *rpc.Datanode) *datanode {
	return c.datanodes[slices.IndexFunc(c.datanodes, func(dn *datanode) bool { return dn.info.Name == info.Name })]
}

// grant opens a new block.
func (c *cluster) grant(replicas int, writer *rpc.Place, avoid ...string) *rpc.Grant {
	grant := &rpc.Grant{Block: c.leader.log.last + 1, Limit: 128 * mib, Replication: uint32(replicas)}
	c.log(namespace.BlockChange{Block: namespace.Block{ID: grant.Block, Replication: replicas}})
	c.leader.Chain(grant, writer, avoid)
	return grant
}

// reopen asks to append to a closed block.
func (c *cluster) reopen(id uint64) *rpc.Grant {
	c.edit(id, func(block *namespace.Block) { block.State = namespace.Open })
	grant := &rpc.Grant{Block: id, Offset: c.block(id).Length, Limit: 128 * mib, Replication: uint32(c.block(id).Replication)}
	c.leader.Chain(grant, nil, nil)
	return grant
}

// commit stores a block's bytes on some datanodes, and logs it.
func (c *cluster) commit(id, length uint64, next namespace.BlockState, chain []*rpc.Datanode) {
	for _, info := range chain {
		c.datanode(info).store(replicaKey{id, 0}, &replica{length: length})
	}
	c.edit(id, func(block *namespace.Block) { block.Length, block.State = length, next }, names(chain)...)
}

func names(nodes []*rpc.Datanode) (list []string) {
	for _, info := range nodes {
		list = append(list, info.Name)
	}
	return list
}

// write makes a closed block.
func (c *cluster) write(replicas int, length uint64) uint64 {
	c.Helper()
	grant := c.grant(replicas, nil)
	if grant.Refusal != nil {
		c.Fatal(grant.Refusal)
	}
	c.commit(grant.Block, length, namespace.Closed, grant.Chain)
	return grant.Block
}

// writeOn makes a closed block on these very datanodes.
func (c *cluster) writeOn(replicas int, length uint64, holders ...int) uint64 {
	var chain []*rpc.Datanode
	for _, index := range holders {
		chain = append(chain, c.datanodes[index].info)
	}
	id := c.grant(replicas, nil).Block
	c.commit(id, length, namespace.Closed, chain)
	return id
}

// later returns when something that is started now will happen.
func (c *cluster) later() time.Time {
	if c.maxDelay == 0 || c.random.IntN(4) > 0 {
		return c.now
	}
	return c.now.Add(time.Duration(c.random.Int64N(int64(c.maxDelay))))
}

// mishap happens once in so many times, in a cluster with delays.
func (c *cluster) mishap(odds int) bool { return c.maxDelay > 0 && c.random.IntN(odds) == 0 }

func (c *cluster) run(duration time.Duration) {
	for end := c.now.Add(duration); c.now.Before(end); {
		c.now = c.now.Add(TickInterval)
		for _, dn := range c.datanodes {
			dn.step()
		}
		for _, nn := range c.namenodes {
			c.tick(nn)
		}
	}
}

func (c *cluster) tick(nn *namenode) {
	if nn.position == nil {
		c.catchUp(nn, nn.applied+c.random.IntN(len(c.history)-nn.applied+1)/2)
	}
	for busy := true; busy; {
		var edits []*rpc.Edit
		if nn.starting && nn.position != nil {
			ready, _ := nn.Reported()
			nn.starting = !ready
		}
		edits, busy = nn.Tick(c.now, nn.starting || c.safeMode)
		for _, dn := range c.datanodes {
			dn.collectOrders(nn)
		}
		if len(edits) > 0 && nn != c.leader {
			c.depose(nn)
			return
		}
		for _, edit := range edits {
			c.apply(edit)
		}
	}
}

func (c *cluster) apply(edit *rpc.Edit) {
	for _, id := range edit.GetSealBlocks().GetBlocks() {
		if c.block(id).State != namespace.Closed {
			c.Fatalf("block %x is to be sealed, but is not closed", id)
		}
		c.edit(id, func(block *namespace.Block) { block.State = namespace.Sealed })
	}
	if coding := edit.GetCodeBlock(); coding != nil && c.refusals > 0 {
		c.refusals--
	} else if coding != nil {
		c.edit(coding.Block, func(block *namespace.Block) { block.Coding, block.ShardCRCs = coding.Coding, coding.ShardCrcs })
		c.checkCoded(c.block(coding.Block))
	}
}
