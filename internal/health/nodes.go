package health

import (
	"cmp"
	"fmt"
	"net"
	"strings"
	"time"

	"dfs/internal/printable"
	"dfs/rpc"
)

// Facts is what is shown of both namenodes and datanodes.
type Facts struct {
	Address string `json:"address"` // empty for a node that serves only its own machine
	Version string `json:"version"` // empty if it has not said
	// ClockOffset is how many seconds its clock is ahead of most nodes', or nil if that is unknown.
	ClockOffset *float64 `json:"clock_offset_seconds"`
	// CertificateExpires is nil if it has no certificate, or the date is unknown.
	CertificateExpires *time.Time `json:"certificate_expires"`
}

func newFacts(endpoint *rpc.Endpoint, version string, offset *int64, expires int64) Facts {
	facts := Facts{Address: endpoint.GetAddress(), Version: version}
	if offset != nil {
		facts.ClockOffset = new(time.Duration(*offset).Round(time.Millisecond).Seconds())
	}
	if expires != 0 {
		facts.CertificateExpires = new(time.Unix(0, expires).UTC())
	}
	return facts
}

func (f Facts) offset() time.Duration {
	if f.ClockOffset == nil {
		return 0
	}
	return time.Duration(*f.ClockOffset * float64(time.Second))
}

// Clock returns the clock's offset for a table, such as "+0.2s" or "-1h0m0s".
func (f Facts) Clock() string {
	switch offset := f.offset().Round(100 * time.Millisecond); {
	case f.ClockOffset == nil:
		return "-"
	case offset.Abs() < time.Minute:
		return fmt.Sprintf("%+.1fs", offset.Seconds())
	case offset > 0:
		return "+" + offset.Round(time.Second).String()
	default:
		return offset.Round(time.Second).String()
	}
}

// Certificate returns the day on which the certificate expires, for a table.
func (f Facts) Certificate() string {
	if f.CertificateExpires == nil {
		return "-"
	}
	return f.CertificateExpires.Local().Format(time.DateOnly)
}

// Node is a namenode or a datanode.
type Node struct {
	Role rpc.Role
	Name string
	Facts

	folder string // empty if it is unknown
}

// OfNamenode returns a namenode as a Node.
func OfNamenode(node *rpc.NamenodeStatus) Node {
	return Node{rpc.RoleNamenode, node.Name, newFacts(node.Endpoint, node.Version, node.ClockOffset, node.CertificateExpires), node.Folder}
}

// OfDatanode returns a datanode as a Node.
func OfDatanode(node *rpc.DatanodeStatus) Node {
	facts := newFacts(node.Node.GetEndpoint(), node.Version, node.ClockOffset, node.CertificateExpires)
	return Node{rpc.RoleDatanode, node.Node.GetName(), facts, node.Folder}
}

// Nodes returns the namenodes, and then the datanodes.
func Nodes(status *rpc.ClusterStatus) (nodes []Node) {
	for _, node := range status.Namenodes {
		nodes = append(nodes, OfNamenode(node))
	}
	for _, node := range status.Datanodes {
		nodes = append(nodes, OfDatanode(node))
	}
	return nodes
}

// startAdvice says how to start a node. It ends a sentence.
func (n Node) startAdvice() string {
	service := ""
	if host, _, err := net.SplitHostPort(n.Address); err == nil {
		service = fmt.Sprintf("start the service dfs-%s on %s, or ", n.Role, host)
	}
	if n.folder == "" {
		return fmt.Sprintf("%srun dfs %s with its folder.", service, n.Role)
	}
	return service + "run: " + printable.Shell("dfs", string(n.Role), n.folder)
}

// rejoinCommands says how a node gets a new certificate.
func (n Node) rejoinCommands(flags string) string {
	return fmt.Sprintf("stop it, run dfs invite %s %s, give the invitation to dfs join%s on its machine, and start it", n.Role, n.Name, flags)
}

// mostNames is how many nodes a problem names.
const mostNames = 5

// listNames joins names with commas, and shortens a long list.
func listNames(names []string) string {
	if len(names) > mostNames {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:mostNames], ", "), len(names)-mostNames)
	}
	return strings.Join(names, ", ")
}

func inBrackets(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return " (" + listNames(names) + ")"
}

// namesWithVerb returns "dn1 is" or "dn1, dn2 are".
func namesWithVerb(names []string) string {
	if len(names) == 1 {
		return names[0] + " is"
	}
	return listNames(names) + " are"
}

// nodeGroup is some nodes that have the same problem.
type nodeGroup struct {
	names []string
	first Node
}

func (g *nodeGroup) add(node Node) {
	g.names, g.first = append(g.names, node.Name), cmp.Or(g.first, node)
}

// addGroup adds one problem for all of a group. The advice is worded for its first node.
func (r *Report) addGroup(level Level, group nodeGroup, what, advice string) {
	if len(group.names) > 1 {
		advice = "For " + group.first.Name + ", and likewise for the others: " + advice
	}
	if len(group.names) > 0 {
		r.add(level, namesWithVerb(group.names)+" "+what, advice)
	}
}

func (r *Report) namenodes(status *rpc.ClusterStatus) {
	var down nodeGroup
	voters := 0
	for _, node := range status.Namenodes {
		if node.Voter {
			voters++
		}
		if !node.Live && !Diverged(node) {
			down.add(OfNamenode(node))
		}
	}
	r.addGroup(Warning, down, "not answering", "If it is running, check its disk and its network. If not, "+down.first.startAdvice())
	if len(status.Namenodes)-len(down.names) <= 1 {
		r.add(Note, "the metadata has only one copy, on "+status.Leader, "If that disk is lost, so is every file. Run three namenodes, on separate disks.")
	} else if voters == 2 {
		r.add(Note, "two namenodes vote, so the cluster stops if either does", "Add a third, with: dfs invite namenode")
	}
}

// ExpiryWarning is how long before its end a certificate is a warning. A node that works renews it long before.
const ExpiryWarning = 30 * 24 * time.Hour

func (r *Report) certificates(status *rpc.ClusterStatus, now time.Time) {
	var expired, expiring nodeGroup
	for _, node := range Nodes(status) {
		switch expires := node.CertificateExpires; {
		case expires == nil:
		case !expires.After(now):
			expired.add(node)
		case expires.Sub(now) < ExpiryWarning:
			expiring.add(node)
		}
	}
	r.addGroup(Warning, expired, "refused, with an expired certificate",
		"It expired on "+expired.first.Certificate()+". To replace it, "+expired.first.rejoinCommands("")+".")
	r.addGroup(Warning, expiring, "not renewing a certificate that nears its end",
		"It expires on "+expiring.first.Certificate()+". Start the node if it is down. If it runs, its log says why it cannot renew it.")
}
