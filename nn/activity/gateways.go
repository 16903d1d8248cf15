package activity

import (
	"maps"
	"time"

	"dfs/rpc"
)

// maxPrograms bounds the programs that are listed for one gateway.
const maxPrograms = 256

// gateway is what a client that is an hdfs gateway has said. Tracker.mu guards it.
type gateway struct {
	uri, machine string
	namesUsers   bool // the client is trusted to act for other users
	programs     map[uint64]*program
}

// program is a client of a gateway. What it does is a part of the gateway's own traffic.
type program struct {
	Client
	reported time.Time
}

// activePrograms first forgets those that have done nothing for a while.
func (g *gateway) activePrograms() map[uint64]*program {
	maps.DeleteFunc(g.programs, func(_ uint64, p *program) bool { return time.Since(p.reported) > disconnectedShown })
	return g.programs
}

// CountPrograms adds a gateway's report.
func (t *Tracker) CountPrograms(c *Client, report *rpc.ReportPrograms) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.gateway.programs == nil {
		c.gateway.programs = map[uint64]*program{}
	}
	programs := c.gateway.activePrograms()
	for _, done := range report.GetPrograms() {
		p := programs[done.Id]
		if p == nil {
			if len(programs) >= maxPrograms {
				continue
			}
			p = &program{Client: Client{id: c.id ^ done.Id, name: short(done.Name), user: c.user, host: c.host}}
			if c.gateway.namesUsers {
				p.user = short(done.User)
			}
			programs[done.Id] = p
		}
		p.reported = time.Now()
		p.add(int(done.Queries), int(done.Changes), &rpc.Requests{ReadBytes: done.ReadBytes, WrittenBytes: done.WrittenBytes})
	}
}

// Gateways returns the URI of an hdfs gateway for each machine that has any.
func (t *Tracker) Gateways() map[string]string {
	t.mu.Lock()
	defer t.mu.Unlock()
	uris := map[string]string{}
	for c := range t.connected {
		// Taking the greatest makes the choice steady, and prefers port 8020 to the spare ones of dfs up.
		if g := &c.gateway; g.uri > uris[g.machine] {
			uris[g.machine] = g.uri
		}
	}
	return uris
}
