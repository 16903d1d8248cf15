// Package activity remembers which clients have been doing what, and how far the cluster's
// background jobs are, for dfs top and the charts.
//
// None of it is logged, and no decision depends on it. Every list in it is bounded, except
// that of the connected clients. Counting a request takes no lock.
package activity

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"dfs/internal/random"
	"dfs/rpc"
)

const (
	// The history has a sample for each sampleInterval of the last ten minutes.
	sampleInterval = 5 * time.Second
	historyLength  = 121
	// A client that has disconnected is listed for a moment longer, so that short commands are seen.
	disconnectedShown = 10 * time.Second
	maxDisconnected   = 256
	// maxListed keeps a reply small. The busiest clients are the ones listed.
	maxListed = 2000
	maxLabel  = 200
)

// counters counts what one client, or all of them, have done.
type counters struct{ queries, changes, read, written atomic.Uint64 }

func (c *counters) add(queries, changes int, batch *rpc.Requests) {
	c.queries.Add(uint64(queries))
	c.changes.Add(uint64(changes))
	if batch.ReadBytes|batch.WrittenBytes != 0 {
		c.read.Add(batch.ReadBytes)
		c.written.Add(batch.WrittenBytes)
	}
}

func (c *counters) traffic() *rpc.Traffic {
	return &rpc.Traffic{Queries: c.queries.Load(), Changes: c.changes.Load(), ReadBytes: c.read.Load(), WrittenBytes: c.written.Load()}
}

// Client is a client's stream, as admins see it.
type Client struct {
	counters
	id                        uint64
	name, user, host, metrics string
	gateway                   gateway
	disconnected              time.Time // Tracker.mu guards it
}

// Blocks is what a Tracker needs of the repair engine.
type Blocks interface {
	Health() *rpc.BlockHealth
	Nodes() []*rpc.DatanodeStatus
}

// Tracker holds one namenode's record of activity.
type Tracker struct {
	blocks  Blocks
	started func() bool
	all     counters

	mu           sync.Mutex // guards the rest
	connected    map[*Client]bool
	disconnected []*Client // oldest first
	history      []*rpc.Sample
	// peaks holds the most work that each job has had left since it began.
	peaks map[jobKey]uint64
}

type jobKey struct {
	kind rpc.Job_Kind
	node string
}

// New returns an empty tracker. Started says whether the datanodes have reported their blocks.
func New(blocks Blocks, started func() bool) *Tracker {
	return &Tracker{blocks: blocks, started: started, connected: map[*Client]bool{}}
}

// Totals returns what all clients have done.
func (t *Tracker) Totals() *rpc.Traffic { return t.all.traffic() }

func short(label string) string { return strings.ToValidUTF8(label[:min(len(label), maxLabel)], "") }

// Connect adds a client.
func (t *Tracker) Connect(identity rpc.Identity, hello *rpc.Hello) *Client {
	c := &Client{id: random.ID(), name: short(hello.Name), user: identity.Name, host: short(hello.Place.GetHost())}
	if identity.Has(rpc.RoleMount, rpc.RoleAdmin) { // nobody else may give Prometheus an address to scrape
		c.metrics = short(hello.Metrics)
		c.gateway = gateway{uri: short(hello.Hdfs), machine: short(hello.Place.GetMachine()), namesUsers: true}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.connected[c] = true
	return c
}

// Disconnect notes that a client's stream has ended.
func (t *Tracker) Disconnect(c *Client) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.connected, c)
	c.disconnected = time.Now()
	t.disconnected = append(t.disconnected[max(0, len(t.disconnected)+1-maxDisconnected):], c)
}

// Count adds one message of a client.
func (t *Tracker) Count(c *Client, queries, changes int, batch *rpc.Requests) {
	c.add(queries, changes, batch)
	t.all.add(queries, changes, batch)
}

// Sample adds to the history, if that is due.
func (t *Tracker) Sample() {
	t.mu.Lock()
	due := len(t.history) == 0 || time.Since(time.Unix(0, t.history[len(t.history)-1].Time)).Abs() >= sampleInterval
	t.mu.Unlock()
	if !due {
		return
	}
	sample, _ := t.measure()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.history = append(t.history[max(0, len(t.history)+1-historyLength):], sample)
}

func (t *Tracker) measure() (*rpc.Sample, []*rpc.Job) {
	blocks := t.blocks.Health()
	if !t.started() {
		blocks = &rpc.BlockHealth{} // the counts mean nothing until the datanodes have reported
	}
	jobs := []*rpc.Job{
		{Kind: rpc.Job_REPAIR, Left: blocks.UnderReplicated},
		{Kind: rpc.Job_CONVERT, Left: blocks.Converting},
		{Kind: rpc.Job_BALANCE, Left: blocks.UnbalancedBytes},
	}
	for _, node := range t.blocks.Nodes() {
		if node.BlocksToMove > 0 {
			kind := rpc.Job_DECOMMISSION
			if node.State == "entering-maintenance" {
				kind = rpc.Job_MAINTENANCE
			}
			jobs = append(jobs, &rpc.Job{Kind: kind, Node: node.Node.GetName(), Left: node.BlocksToMove})
		}
	}
	sample := &rpc.Sample{Time: time.Now().UnixNano(), Traffic: t.Totals(), Backlog: blocks.UnderReplicated + blocks.Missing}
	return sample, t.addTotals(jobs)
}

// addTotals drops the jobs that are done, and says of each other how much work it had in all.
func (t *Tracker) addTotals(jobs []*rpc.Job) []*rpc.Job {
	jobs = slices.DeleteFunc(jobs, func(job *rpc.Job) bool { return job.Left == 0 })
	t.mu.Lock()
	defer t.mu.Unlock()
	peaks := map[jobKey]uint64{}
	for _, job := range jobs {
		key := jobKey{job.Kind, job.Node}
		job.Total = max(job.Left, t.peaks[key])
		peaks[key] = job.Total
	}
	t.peaks = peaks
	return jobs
}

// Describe returns the activity now and of late.
func (t *Tracker) Describe(withClients bool) *rpc.ClusterActivity {
	reply := new(rpc.ClusterActivity)
	reply.Now, reply.Jobs = t.measure()
	list := func(c *Client) {
		if withClients {
			reply.Clients = append(reply.Clients, &rpc.ClientActivity{
				Id: c.id, Name: c.name, User: c.user, Host: c.host, Gone: !c.disconnected.IsZero(), Traffic: c.traffic(),
			})
		}
	}
	t.mu.Lock()
	reply.History = slices.Clone(t.history)
	for c := range t.connected {
		list(c)
		for _, p := range c.gateway.activePrograms() {
			list(&p.Client)
		}
		if c.metrics != "" {
			reply.MountMetrics = append(reply.MountMetrics, c.metrics)
		}
	}
	for _, c := range t.disconnected {
		if time.Since(c.disconnected) < disconnectedShown {
			list(c)
		}
	}
	t.mu.Unlock()

	slices.Sort(reply.MountMetrics)
	slices.SortFunc(reply.Clients, func(x, y *rpc.ClientActivity) int { return cmp.Compare(y.Traffic.Effort(), x.Traffic.Effort()) })
	reply.Clients = reply.Clients[:min(len(reply.Clients), maxListed)]
	return reply
}
