package trust

import (
	"cmp"
	"context"
	"encoding/hex"
	"slices"
	"time"

	"dfs/internal/pki"
	"dfs/internal/random"
	"dfs/nn/restore"
	"dfs/rpc"
	"dfs/rpc/transport"
)

func (n *Node) authority() (*pki.Authority, error) {
	if rotation := n.rotation.Load(); rotation != nil {
		return pki.ParseAuthority(rotation.Authority)
	}
	encoded, ok := authorityKey.Get(n.State)
	if !ok {
		return nil, rpc.Errorf(rpc.Code_UNSUPPORTED, "this cluster serves one machine, and has no certificates: dfs init starts one that others can join")
	}
	return pki.ParseAuthority(encoded)
}

// certify issues a first certificate for a credential.
func (n *Node) certify(credential *rpc.Credential, publicKey []byte) (*rpc.Admission, error) {
	return n.recertify(credential, publicKey, time.Time{})
}

// recertify issues a certificate in place of one that expires at some time.
func (n *Node) recertify(credential *rpc.Credential, publicKey []byte, expires time.Time) (*rpc.Admission, error) {
	authority, err := n.authority()
	if err != nil {
		return nil, err
	}
	certificate, err := authority.Reissue(credential, publicKey, n.Now(), expires)
	info := n.ClusterInfo()
	return &rpc.Admission{
		Certificate: certificate, Authority: authority.Certificate(), FormerAuthorities: authority.Former(),
		Cluster: info.Id, Namenodes: info.Namenodes, Credential: credential,
	}, err
}

// timeToHearOfRotation is how long a namenode has known a leader before it trusts that it has missed no rotation.
const timeToHearOfRotation = 2 * time.Second

// RenewOwnCertificate renews this namenode's certificate, if that is due. Call it several times a second, from
// one goroutine. A certificate that it dates by a wrong clock is due again once the right time is known.
//
// While the certificate still works, the renewal waits for a leader. The authority may have been replaced
// meanwhile, and the others would refuse a new certificate from the old one. Otherwise it needs no
// leader, so it works after any length of downtime.
func (n *Node) RenewOwnCertificate(hasLeader bool) error {
	if !hasLeader || n.leaderless.IsZero() {
		n.leaderless = time.Now()
	}
	if n.Keys == nil || !n.Keys.Due(n.Now()) || n.State.Cluster() == "" {
		return nil
	}
	if n.Keys.Lasts(n.Now()) && n.Keys.Certificate().Generation == n.generation() && time.Since(n.leaderless) < timeToHearOfRotation {
		return nil
	}
	if own := n.Keys.Certificate().Generation; own > n.generation() || own == n.generation() && n.Keys.Outdated() {
		return nil // the newest authority has yet to come with the log
	}
	return n.certifyItself(n.Keys.Credential())
}

func (n *Node) certifyItself(credential *rpc.Credential) error {
	return n.Keys.Obtain(func(publicKey []byte) (*rpc.Admission, error) {
		return n.recertify(credential, publicKey, n.Keys.Expires())
	})
}

func isNode(credential *rpc.Credential) bool {
	return credential.Role == string(rpc.RoleNamenode) || credential.Role == string(rpc.RoleDatanode)
}

// nodeCredential returns the credential in force for the namenode or datanode of that role and name, or nil.
func (n *Node) nodeCredential(role, name string) *rpc.Credential {
	for _, other := range credentials.All(n.State) {
		if isNode(other) && other.Role == role && other.Name == name {
			return other
		}
	}
	return nil
}

// DatanodeMayConnect says whether a datanode has a certificate in force, or needs none.
func (n *Node) DatanodeMayConnect(name string) bool {
	return n.Keys == nil || n.nodeCredential(string(rpc.RoleDatanode), name) != nil
}

// Establish gives a new cluster its authority, and a new or restored leader its certificate.
// The caller holds RegistryMu, or the term does not serve yet.
func (l *Leader) Establish() error {
	if l.Keys == nil {
		return nil
	}
	if !authorityKey.Exists(l.State) {
		encoded, err := pki.NewAuthority(l.State.Cluster(), l.Now())
		if err != nil {
			return err
		}
		if err := authorityKey.Put(l.term, encoded); err != nil {
			return err
		}
	}
	if err := l.certifyLeader(); err != nil {
		return err
	}
	if l.Restore.Unaccepted() {
		return l.relearn(&rpc.Revocations{Certificates: l.Keys.Revoked()}, true)
	}
	return l.revokeFormerNamenodes()
}

// certifyLeader makes sure that the leader has a certificate in force, and not a checkpoint node's.
// Until a restore is accepted, the folder keeps the certificate that it has, which the newer log knows.
func (l *Leader) certifyLeader() error {
	held := l.Keys.Credential()
	usable := held != nil && !l.Keys.IsRevoked(held.Id)
	listed := usable && credentials.Get(l.State, held.Id) != nil
	switch {
	case listed && (!held.CheckpointNode || l.Restore.Unaccepted()):
		return nil
	case usable && l.Restore.Unaccepted():
		return credentials.Put(l.term, held.Id, held)
	}
	own := &rpc.Credential{Role: string(rpc.RoleNamenode), Name: l.Name, Hosts: pki.Hosts(l.address)}
	var err error
	if listed { // it keeps its id, so that its connections stay open
		own.Id, own.Issued = held.Id, held.Issued
		err = credentials.Put(l.term, own.Id, own)
	} else {
		err = l.addCredential(own)
	}
	if err != nil {
		return err
	}
	return l.certifyItself(own)
}

// CertifyAdmin gives a certificate to the admin on the leader's machine, if its keys have none or a
// revoked one. A restored leader serves that admin even before it knows what is revoked.
func (l *Leader) CertifyAdmin(admin *pki.Keys, name string) error {
	l.term.RegistryMu.Lock()
	defer l.term.RegistryMu.Unlock()
	if held := admin.Credential(); held == nil || l.Keys.IsRevoked(held.Id) {
		terms := &rpc.Credential{Role: string(rpc.RoleAdmin), Name: name}
		if err := l.addCredential(terms); err != nil {
			return err
		}
		if err := admin.Obtain(func(publicKey []byte) (*rpc.Admission, error) { return l.issue(terms, publicKey, rpc.Identity{}) }); err != nil {
			return err
		}
	}
	record := restore.Table.Get(l.State, restore.LatestKey)
	if record == nil {
		return nil
	}
	record.Admin = admin.Credential().Id
	return restore.Table.Put(l.term, restore.LatestKey, record)
}

// addCredential logs a credential, and gives it an id if it has none. It revokes a node's older credential,
// except that a restored namenode's is revoked only when the restore is accepted.
func (l *Leader) addCredential(credential *rpc.Credential) error {
	if older := l.nodeCredential(credential.Role, credential.Name); older != nil && !l.Restore.Unaccepted() {
		if err := l.revoke(older); err != nil {
			return err
		}
	}
	credential.Id = cmp.Or(credential.Id, hex.EncodeToString(random.Bytes(8)))
	credential.Issued, credential.Expires = l.Now().UnixNano(), 0
	return credentials.Put(l.term, credential.Id, credential)
}

// RecordIfUnknown logs a certificate that was issued after the backup that this log was
// restored from, so that it can be listed, renewed and revoked.
func (l *Leader) RecordIfUnknown(identity rpc.Identity) error {
	if err := l.adoptCertificate(identity); err != nil {
		return err
	}
	known := func() bool {
		return credentials.Get(l.State, identity.Credential) != nil || revoked.Get(l.State, identity.Credential) != nil
	}
	if identity.Terms == nil || identity.Role == rpc.RoleNamenode || known() {
		return nil
	}
	l.term.RegistryMu.Lock()
	defer l.term.RegistryMu.Unlock()
	if known() {
		return nil
	}
	if err := credentials.Put(l.term, identity.Credential, identity.Terms); err != nil {
		return err
	}
	return l.revokeIfEnoughAgree(identity.Credential)
}

// Renew issues a new certificate for the caller's credential.
func (s Service) Renew(ctx context.Context, request *rpc.JoinRequest) (*rpc.Admission, error) {
	l, err := s.gate.AnyRole(ctx)
	if err != nil {
		return nil, err
	}
	if err := l.check.RefuseIfProvisional(); err != nil {
		return nil, err
	}
	l.term.RegistryMu.Lock()
	defer l.term.RegistryMu.Unlock()
	peer := transport.Peer(ctx)
	credential := credentials.Get(l.State, peer.Credential)
	if credential == nil {
		return nil, rpc.Errorf(rpc.Code_UNAUTHENTICATED, "the cluster has no record of this certificate: join again with a new invitation")
	}
	if peer.Certificate.GetGeneration() < l.generation() {
		// A namenode's old key may have been stolen with the authority's. The real one renews from its own log.
		if peer.Role == rpc.RoleNamenode || !l.wasIssued(peer) {
			return nil, rpc.Errorf(rpc.Code_UNAUTHENTICATED, "the authority has been replaced, and this certificate cannot be renewed")
		}
		l.renewed = time.Now()
	}
	return l.issue(credential, request.PublicKey, peer)
}

// ListCredentials lists every certificate, and the tokens and invitations that are in force.
func (s Service) ListCredentials(ctx context.Context, _ *rpc.Empty) (*rpc.Credentials, error) {
	list := new(rpc.Credentials)
	_, err := s.gate.Administer(ctx, func(l *Leader) error {
		list.Credentials = slices.Concat(credentials.All(l.State), revoked.All(l.State))
		list.Tokens = slices.DeleteFunc(tokens.All(l.State), func(token *rpc.Credential) bool { return !l.inForce(token) })
		list.Invitations, list.Generation, list.Rotating = l.unusedInvitations(), l.generation(), l.isRotating()
		list.Certificates = map[string]*rpc.IssuedCertificates{}
		for _, credential := range list.Credentials {
			if issued := l.issuedTo(credential); issued != nil {
				list.Certificates[credential.Id] = &rpc.IssuedCertificates{Certificates: issued.Certificates}
			}
		}
		return nil
	})
	return list, err
}
