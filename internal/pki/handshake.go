package pki

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"net"

	"dfs/rpc"
)

var errNoCertificate = rpc.Errorf(rpc.Code_UNAVAILABLE, "this node has no certificate yet")

// tlsConfig turns off the standard checks, which are of host names. Only verify checks the peer.
func tlsConfig(own tls.Certificate, verify func([]*x509.Certificate) error) *tls.Config {
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{own},
		ClientAuth:                  tls.RequireAnyClientCert,
		InsecureSkipVerify:          true,
		VerifyConnection:            func(state tls.ConnectionState) error { return verify(state.PeerCertificates) },
		SessionTicketsDisabled:      true, // a resumed session would outlive a certificate
		DynamicRecordSizingDisabled: true,
	}
}

// verifyPeer returns the credential of a certificate that the authority issued.
func verifyPeer(peer, authority *x509.Certificate) (*rpc.Credential, error) {
	roots := x509.NewCertPool()
	roots.AddCert(withoutStart(authority))
	if _, err := withoutStart(peer).Verify(x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}); err != nil {
		return nil, rpc.Errorf(rpc.Code_UNAUTHENTICATED, "the certificate of %q is not a valid one of %s: %v", peer.Subject.CommonName, authority.Subject.CommonName, err)
	}
	return credentialOf(peer)
}

func requireServer(credential *rpc.Credential, role rpc.Role) error {
	if rpc.Role(credential.Role) != role {
		return rpc.Errorf(rpc.Code_UNAUTHENTICATED, "%s %s answers where a %s should", credential.Role, credential.Name, role)
	}
	return nil
}

// peerConn is a connection that its Keys can find by the peer's credential.
type peerConn struct {
	*tls.Conn
	keys *Keys
	// These are set before the connection is tracked.
	peer  rpc.Identity
	chain []*x509.Certificate
}

// admit checks the peer's certificate, and tracks the connection.
func (c *peerConn) admit(chain []*x509.Certificate) error {
	authority, generation, err := c.keys.trusted().issuerOf(chain)
	if err != nil {
		return err
	}
	credential, err := verifyPeer(chain[0], authority)
	if err != nil {
		return err
	}
	c.peer, c.chain = IdentityOf(credential), chain
	c.peer.Expires, c.peer.Certificate = chain[0].NotAfter, describe(chain[0], generation)
	if err := c.track(credential); err != nil {
		return err
	}
	return c.checkAuthority() // after track, so that no rotation is missed in between
}

func (c *peerConn) Close() error {
	c.keys.mu.Lock()
	delete(c.keys.conns, c)
	c.keys.mu.Unlock()
	// TLS's close_notify is not sent, because it can block on a stalled peer. Our protocols mark their own ends.
	return c.NetConn().Close()
}

// track refuses a revoked peer, or else adds the connection to those that Revoke closes.
// It does both under Keys.mu, so no revocation is missed in between.
func (c *peerConn) track(peer *rpc.Credential) error {
	c.keys.mu.Lock()
	defer c.keys.mu.Unlock()
	if c.keys.revoked[peer.Id] {
		return rpc.Errorf(rpc.Code_UNAUTHENTICATED, "the certificate of %s %s has been revoked", peer.Role, peer.Name)
	}
	c.keys.conns[c] = true
	return nil
}

func (c *peerConn) handshake(ctx context.Context) (net.Conn, error) {
	if err := c.HandshakeContext(ctx); err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

// Client shakes hands with a server, which must have the role.
func (k *Keys) Client(ctx context.Context, conn net.Conn, server rpc.Role) (net.Conn, error) {
	if server == rpc.RoleDatanode {
		k.awaitRenewal(ctx)
	}
	held := k.current()
	if held == nil {
		return nil, errNoCertificate
	}
	secured := &peerConn{keys: k}
	secured.Conn = tls.Client(conn, tlsConfig(held.chain, func(chain []*x509.Certificate) error {
		if err := secured.admit(chain); err != nil {
			return err
		}
		if secured.peer.Role == rpc.RoleNamenode {
			k.NoteAuthority(secured.peer.Certificate.Generation)
		}
		return requireServer(secured.peer.Terms, server)
	}))
	return secured.handshake(ctx)
}

// AdmitInvitees lets in callers that hold an invitation for which invited says
// yes. Call it before serving.
func (k *Keys) AdmitInvitees(invited func(key string) bool) { k.invited = invited }

// IdentityOf returns who the holder of a certificate or a bearer token is.
func IdentityOf(credential *rpc.Credential) rpc.Identity {
	return rpc.Identity{
		Role: rpc.Role(credential.Role), Name: credential.Name, Credential: credential.Id, Terms: credential,
		UID: credential.Uid, GID: credential.Gid, Groups: credential.Groups, SquashRoot: credential.SquashRoot,
	}
}

// Server shakes hands with a caller, and says who it is.
func (k *Keys) Server(ctx context.Context, conn net.Conn) (net.Conn, rpc.Identity, error) {
	held := k.current()
	if held == nil {
		return nil, rpc.Identity{}, errNoCertificate
	}
	secured := &peerConn{keys: k}
	secured.Conn = tls.Server(conn, tlsConfig(held.chain, func(chain []*x509.Certificate) error {
		if key, ok := chain[0].PublicKey.(ed25519.PublicKey); ok {
			secured.peer = rpc.Identity{Role: rpc.RoleInvitee, Credential: hex.EncodeToString(key)}
			if k.invited == nil || !k.invited(secured.peer.Credential) {
				return ErrSpentInvitation
			}
			return nil
		}
		return secured.admit(chain)
	}))
	conn, err := secured.handshake(ctx)
	return conn, secured.peer, err
}

// HTTPS returns the configuration of a web server that shows the node's certificate.
func (k *Keys) HTTPS() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			if held := k.current(); held != nil {
				shown := held.chain
				shown.Certificate = shown.Certificate[:2] // other programs have no use for the former authorities
				return &shown, nil
			}
			return nil, errNoCertificate
		},
	}
}
