package nn

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"dfs/internal/wake"
	"dfs/rpc"
	"dfs/rpc/transport"
)

const (
	// The history has a sample for each sampleInterval of the last ten minutes.
	sampleInterval = 5 * time.Second
	historyLength  = 121
	// A client that has gone is listed for a moment, so that short commands are seen.
	departedTime = 10 * time.Second
	maxDeparted  = 256
	// maxListed keeps a reply small. The busiest clients are the ones listed.
	maxListed = 2000
	maxLabel  = 200
)

// tally counts what a client, or all of them, have done.
type tally struct{ queries, changes, read, written atomic.Uint64 }

func (t *tally) add(queries, changes int, batch *rpc.Requests) {
	t.queries.Add(uint64(queries))
	t.changes.Add(uint64(changes))
	if batch.ReadBytes|batch.WrittenBytes != 0 {
		t.read.Add(batch.ReadBytes)
		t.written.Add(batch.WrittenBytes)
	}
}

func (t *tally) traffic() *rpc.Traffic {
	return &rpc.Traffic{Queries: t.queries.Load(), Changes: t.changes.Load(), ReadBytes: t.read.Load(), WrittenBytes: t.written.Load()}
}

// visitor is a client's stream, as admins see it.
type visitor struct {
	tally
	id                        uint64
	name, user, host, metrics string
	left                      time.Time
}

// activity remembers who has been doing what, for dfs top and the charts. None of
// it is logged, and nothing depends on it.
type activity struct {
	all tally

	mu       sync.Mutex
	present  map[*visitor]bool
	departed []*visitor // oldest first
	history  []*rpc.Sample
	// peaks holds the most work that each job has had left since it began.
	peaks map[jobKey]uint64
}

type jobKey struct {
	kind rpc.Job_Kind
	node string
}

func (a *activity) totals() *rpc.Traffic { return a.all.traffic() }

func (a *activity) arrive(identity rpc.Identity, hello *rpc.Hello) *visitor {
	short := func(text string) string { return strings.ToValidUTF8(text[:min(len(text), maxLabel)], "") }
	v := &visitor{id: randomID(), name: short(hello.Name), user: identity.Name, host: short(hello.Place.GetHost())}
	if identity.Has(rpc.RoleMount, rpc.RoleAdmin) { // nobody else may tell Prometheus where to go
		v.metrics = short(hello.Metrics)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.present == nil {
		a.present = map[*visitor]bool{}
	}
	a.present[v] = true
	return v
}

func (a *activity) depart(v *visitor) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.present, v)
	v.left = time.Now()
	a.departed = append(a.departed[max(0, len(a.departed)+1-maxDeparted):], v)
}

func (a *activity) count(v *visitor, queries, changes int, batch *rpc.Requests) {
	v.add(queries, changes, batch)
	a.all.add(queries, changes, batch)
}

// sampleActivity adds to the history, if that is due.
func (t *term) sampleActivity() {
	a, now := &t.activity, time.Now()
	a.mu.Lock()
	due := len(a.history) == 0 || now.Sub(time.Unix(0, a.history[len(a.history)-1].Time)).Abs() >= sampleInterval
	a.mu.Unlock()
	if !due {
		return
	}
	sample, _ := t.measureActivity()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.history = append(a.history[max(0, len(a.history)+1-historyLength):], sample)
}

func (t *term) measureActivity() (*rpc.Sample, []*rpc.Job) {
	blocks := t.keeper.Health()
	if !wake.Closed(t.started) {
		blocks = &rpc.BlockHealth{} // the counts mean nothing until the datanodes have reported
	}
	jobs := []*rpc.Job{
		{Kind: rpc.Job_REPAIR, Left: blocks.UnderReplicated},
		{Kind: rpc.Job_CONVERT, Left: blocks.Converting},
		{Kind: rpc.Job_BALANCE, Left: blocks.UnbalancedBytes},
	}
	for _, node := range t.keeper.Nodes() {
		if node.BlocksToMove > 0 {
			kind := rpc.Job_DECOMMISSION
			if node.State == "entering-maintenance" {
				kind = rpc.Job_MAINTENANCE
			}
			jobs = append(jobs, &rpc.Job{Kind: kind, Node: node.Node.GetName(), Left: node.BlocksToMove})
		}
	}
	sample := &rpc.Sample{Time: time.Now().UnixNano(), Traffic: t.activity.totals(), Backlog: blocks.UnderReplicated + blocks.Missing}
	return sample, t.activity.follow(jobs)
}

// follow drops the jobs that are done, and gives the others their totals.
func (a *activity) follow(jobs []*rpc.Job) []*rpc.Job {
	jobs = slices.DeleteFunc(jobs, func(job *rpc.Job) bool { return job.Left == 0 })
	a.mu.Lock()
	defer a.mu.Unlock()
	peaks := map[jobKey]uint64{}
	for _, job := range jobs {
		key := jobKey{job.Kind, job.Node}
		job.Total = max(job.Left, a.peaks[key])
		peaks[key] = job.Total
	}
	a.peaks = peaks
	return jobs
}

func (a adminService) Activity(ctx context.Context, request *rpc.ActivityRequest) (*rpc.ClusterActivity, error) {
	err := requireMember(transport.Peer(ctx))
	if request.Clients {
		err = transport.Peer(ctx).Require(rpc.RoleAdmin)
	}
	if err != nil {
		return nil, err
	}
	t, err := a.confirmLead(ctx)
	if err != nil {
		return nil, err
	}
	reply := new(rpc.ClusterActivity)
	reply.Now, reply.Jobs = t.measureActivity()
	t.activity.describe(reply, request.Clients)
	return reply, nil
}

func (a *activity) describe(reply *rpc.ClusterActivity, withClients bool) {
	list := func(v *visitor) {
		if withClients {
			reply.Clients = append(reply.Clients, &rpc.ClientActivity{
				Id: v.id, Name: v.name, User: v.user, Host: v.host, Gone: !v.left.IsZero(), Traffic: v.traffic(),
			})
		}
	}
	a.mu.Lock()
	reply.History = slices.Clone(a.history)
	for v := range a.present {
		if list(v); v.metrics != "" {
			reply.MountMetrics = append(reply.MountMetrics, v.metrics)
		}
	}
	for _, v := range a.departed {
		if time.Since(v.left) < departedTime {
			list(v)
		}
	}
	a.mu.Unlock()

	slices.Sort(reply.MountMetrics)
	slices.SortFunc(reply.Clients, func(x, y *rpc.ClientActivity) int { return cmp.Compare(y.Traffic.Effort(), x.Traffic.Effort()) })
	reply.Clients = reply.Clients[:min(len(reply.Clients), maxListed)]
}
