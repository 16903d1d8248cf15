package trust

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/internal/pki"
	"dfs/internal/random"
	"dfs/nn/replicated"
	"dfs/rpc"
)

// A rotation is two edits of one record, so any leader can finish what another began.
//
//  1. The first has a new authority and a new secret. From then on, the namenodes accept a certificate
//     of a former authority only if the registry lists it (issued.go). So a thief of the old key can no
//     longer get in, while a member that was down still can. Every member that hears of it renews.
//  2. The second follows once the members that are up have renewed. It tells them to refuse each
//     other's old certificates too.
const (
	rotations      replicated.Table[*rpc.Rotation] = "rotations"
	latestRotation string                          = "latest"

	rotationLevel = pki.RotationLevel

	// A rotation ends when no member has renewed for quietTime. It waits for a node that has not
	// renewed, which may be down, until nodePatience is over. It never takes over maxRotationTime.
	quietTime       = 2 * time.Second
	nodePatience    = 8 * time.Second
	maxRotationTime = time.Minute
)

// generation says how often the authority has been replaced.
func (n *Node) generation() uint32 { return n.rotation.Load().GetGeneration() }

func (n *Node) isRotating() bool { return len(n.rotation.Load().GetFormerSecret()) > 0 }

// retired returns how many authorities the members must no longer trust.
func (n *Node) retired() uint32 {
	rotation := n.rotation.Load()
	if len(rotation.GetFormerSecret()) > 0 {
		return rotation.Generation - 1
	}
	return rotation.GetGeneration()
}

// secret returns the cluster's own secret, which only namenodes have.
func (n *Node) secret() rpc.Secret {
	if rotation := n.rotation.Load(); rotation != nil {
		return rotation.Secret
	}
	return n.State.Secret()
}

// followRotation has the keys enforce what the log says of the authority.
func (n *Node) followRotation() error {
	if n.generation() == 0 {
		return nil
	}
	authority, err := n.authority()
	if err == nil {
		n.Keys.Follow(authority)
	}
	return err
}

// RotateAuthority begins a rotation.
func (s Service) RotateAuthority(ctx context.Context, request *rpc.RotateRequest) (*rpc.Empty, error) {
	return s.gate.Administer(ctx, func(l *Leader) error {
		if request.Generation <= l.generation() {
			return nil
		}
		authority, err := l.authority()
		if err != nil {
			return err
		}
		if err := l.mustBeReadyToRotate(authority); err != nil {
			return err
		}
		successor, err := authority.Successor(l.Now())
		if err != nil {
			return err
		}
		// An invitation would trust whoever has the old key.
		if err := l.DropInvitations(); err != nil {
			return err
		}
		rotation := &rpc.Rotation{Authority: successor, Secret: random.Bytes(32), Generation: l.generation() + 1, FormerSecret: l.secret()}
		return rotations.Put(l.term, latestRotation, rotation)
	})
}

func (l *Leader) mustBeReadyToRotate(authority *pki.Authority) error {
	switch {
	case l.State.Level() < rotationLevel:
		return rpc.Errorf(rpc.Code_UNSUPPORTED, "a rotation needs feature level %d: dfs status says what to upgrade", rotationLevel)
	case l.isRotating():
		return rpc.Errorf(rpc.Code_BUSY, "a rotation is under way")
	case l.Keys.Certificate().GetGeneration() > authority.Generation():
		return rpc.Errorf(rpc.Code_CONFLICT, "this log is from before the last rotation: restore a later backup")
	}
	// Such a namenode would be cut off from the log, which may then have no majority.
	for _, member := range l.Namenodes() {
		if credential := l.namenodeCredential(member.Name); credential == nil || l.issuedTo(credential) == nil {
			return rpc.Errorf(rpc.Code_BUSY, "namenode %s has not reported its certificate: start it and try again, or remove it", member.Name)
		}
	}
	// Such a datanode would be refused, and its replicas with it.
	for _, credential := range credentials.All(l.State) {
		if credential.Role == string(rpc.RoleDatanode) && len(l.issuedTo(credential).GetCertificates()) == 0 {
			return rpc.Errorf(rpc.Code_BUSY, "datanode %s has not reported its certificate: start it and try again, or run dfs admin revoke %s", credential.Name, credential.Id)
		}
	}
	return l.check.RefuseIfProvisional()
}

// Maintain lists the namenodes' certificates, and ends a rotation when it is time. Call it several times
// a second. ReportOf returns what a namenode says of itself, or nil.
func (l *Leader) Maintain(reportOf func(namenode string) *rpc.NamenodeReport) error {
	if l.Keys == nil || l.State.Level() < rotationLevel || l.check.Provisional() {
		return nil
	}
	if !l.term.RegistryMu.TryLock() { // an admin's action may take long, and the caller has other work
		return nil
	}
	defer l.term.RegistryMu.Unlock()
	if err := l.listNamenodeCertificates(reportOf); err != nil || !l.isRotating() {
		return err
	}
	if l.began.IsZero() {
		l.began = time.Now()
	}
	if !l.isRotationDone() {
		return nil
	}
	rotation := proto.CloneOf(l.rotation.Load())
	rotation.FormerSecret, l.began = nil, time.Time{}
	return rotations.Put(l.term, latestRotation, rotation)
}

func (l *Leader) isRotationDone() bool {
	switch taken := time.Since(l.began); {
	case taken > maxRotationTime:
		return true
	case min(taken, time.Since(l.renewed)) < quietTime:
		return false
	case taken > nodePatience:
		return true
	}
	isBehind := func(c *rpc.Credential) bool { return isNode(c) && l.issuedTo(c).Generation() < l.generation() }
	return !slices.ContainsFunc(credentials.All(l.State), isBehind)
}
