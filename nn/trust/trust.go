// Package trust decides who may use the cluster, and who a request acts for. It keeps the
// certificates, invitations, bearer tokens and revocations in the registry, and serves rpc.Trust.
//
// Invariants:
//   - Only Node.Caller turns a credential and a request into the caller that the namespace sees.
//   - A revocation is never undone. A restored log learns the lost ones again (relearn.go).
//   - A certificate of a replaced authority gets in only if the registry lists it (rotation.go).
//   - A provisional leader (package restore) gives out no certificate and no revocation.
//
// Node is what every namenode can do from its own state. Leader logs changes, for one term.
package trust

import (
	"context"
	"sync/atomic"
	"time"

	"dfs/internal/pki"
	"dfs/internal/wake"
	"dfs/nn/leader"
	"dfs/nn/replicated"
	"dfs/nn/restore"
	"dfs/rpc"
)

// The records in the registry. So every namenode, image and backup has them.
const (
	credentials   replicated.Table[*rpc.Credential]    = "credentials"    // certificates in force, by id
	revoked       replicated.Table[*rpc.Credential]    = "revoked"        // revoked certificates, by id
	invitations   replicated.Table[*rpc.Credential]    = "invitations"    // their terms, by public key
	tokens        replicated.Table[*rpc.Credential]    = "tokens"         // by id, which is a hash of the text
	revokedTokens replicated.Table[*rpc.RevokedTokens] = "revoked-tokens" // by uid

	authorityKey replicated.ClusterKey = "authority"
)

// Config is what a Node depends on.
type Config struct {
	Name    string    // of this namenode
	Keys    *pki.Keys // nil in a one-machine cluster
	State   *replicated.State
	Restore *restore.Record
	Now     func() time.Time // the agreed time
	// Namenodes returns the members of the edit log.
	Namenodes func() []*rpc.NamenodeStatus
	// Changed is raised when the revocations or the members change.
	Changed *wake.Broadcast
}

// Node checks credentials and signs for one namenode. It logs nothing.
type Node struct {
	Config
	revocations atomic.Pointer[Revocations]
	rotation    atomic.Pointer[rpc.Rotation] // nil while the cluster has its first keys
	leaderless  time.Time                    // when RenewOwnCertificate last found no leader
}

// NewNode also has the keys let in the holders of unused invitations.
func NewNode(config Config) *Node {
	n := &Node{Config: config}
	n.revocations.Store(new(Revocations))
	if n.Keys != nil {
		n.Keys.AdmitInvitees(func(key string) bool { return n.invitation(key) != nil })
		n.Keys.AdmitOnlyIssued(n.wasIssued)
	}
	return n
}

// ClusterInfo describes the cluster, without its revocations.
func (n *Node) ClusterInfo() *rpc.ClusterInfo {
	info := &rpc.ClusterInfo{Id: n.State.Cluster(), Settings: n.State.Settings(), Level: uint32(n.State.Level())}
	for _, member := range n.Namenodes() {
		info.Namenodes = append(info.Namenodes, member.Endpoint)
	}
	return info
}

// Membership changes which namenodes the edit log has.
type Membership interface {
	AddMember(ctx context.Context, member *rpc.Member) error
	RemoveMember(ctx context.Context, name string) error
}

// Leader issues and revokes credentials during one term. Its unexported methods that log
// something need term.RegistryMu.
type Leader struct {
	*Node
	term    *leader.Term
	check   *restore.Check
	members Membership
	address string // at which others reach this namenode
	// unproven has, by a credential's id, the datanodes that call it revoked and have
	// no proof. term.RegistryMu guards it.
	unproven map[string][]string
	// began is when this term first saw a rotation under way, and renewed is when it last renewed
	// a certificate of a former authority. term.RegistryMu guards them.
	began, renewed time.Time
	// namenodeIDs has the ids of the namenodes' credentials, by name. term.RegistryMu guards it.
	namenodeIDs map[string]string
}

// Lead returns the Leader of a new term.
func (n *Node) Lead(term *leader.Term, check *restore.Check, members Membership, address string) *Leader {
	return &Leader{
		Node: n, term: term, check: check, members: members, address: address,
		unproven: map[string][]string{}, namenodeIDs: map[string]string{},
	}
}

// DescribeCluster returns what a client is told of the cluster.
func (l *Leader) DescribeCluster(identity rpc.Identity, hello *rpc.Hello) *rpc.ClusterInfo {
	revocations, info := l.Revocations(), l.ClusterInfo()
	info.Provisional = l.check.Provisional()
	info.Authority, info.RetiredAuthorities = l.generation(), l.retired()
	if !l.Restore.Unaccepted() {
		info.Revoked, info.Proofs = revocations.ids, revocations.proofs
		return info
	}
	// A client that ignores Provisional would save the list of namenodes. A datanode needs the list anyway.
	if !hello.GetKnowsProvisional() && identity.Role != rpc.RoleDatanode {
		return nil
	}
	return info
}
