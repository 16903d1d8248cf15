package pki

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base32"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"dfs/internal/retry"
	"dfs/rpc"
	"dfs/rpc/crc"
	"dfs/rpc/transport"
)

// An invitation holds a private key that the namenodes accept once, and the fingerprint
// of the cluster's authority. So joining uses mutual TLS too, and a namenode answers
// nobody who has neither a certificate nor an invitation.

// ErrSpentInvitation refuses an invitation that the cluster does not hold.
var ErrSpentInvitation = rpc.Errorf(rpc.Code_UNAUTHENTICATED, "the invitation has been used, or has expired or been revoked: ask for another with dfs invite")

func fingerprint(authority []byte) []byte {
	sum := sha256.Sum256(authority)
	return sum[:20]
}

// Invite returns a new invitation, without addresses, and its public key, under which the registry keeps it.
func (a *Authority) Invite(terms *rpc.Credential) (*rpc.Invitation, string) {
	public, private, _ := ed25519.GenerateKey(nil) // the default source never fails
	invitation := &rpc.Invitation{Seed: private.Seed(), Authority: fingerprint(a.Certificate()), Role: terms.Role, Name: terms.Name}
	if a.Generation() > 0 {
		invitation.FirstAuthority = fingerprint(a.lineage[0].Raw)
	}
	return invitation, hex.EncodeToString(public)
}

// InvitationKey returns the public key that Invite returned with an invitation.
func InvitationKey(invitation *rpc.Invitation) string {
	return hex.EncodeToString(ed25519.NewKeyFromSeed(invitation.Seed).Public().(ed25519.PublicKey))
}

// InvitationID returns the id of the invitation that has a public key. The certificate that it yields has the same id.
func InvitationID(key string) string { return key[:16] }

// As text, an invitation is one word: a prefix with the format's version, then
// the message and its checksum in base 32.
const invitationPrefix = "dfs1"

var invitationEncoding = base32.StdEncoding.WithPadding(base32.NoPadding)

// FormatInvitation returns an invitation as text.
func FormatInvitation(invitation *rpc.Invitation) (string, error) {
	data, err := proto.Marshal(invitation)
	data = binary.LittleEndian.AppendUint32(data, crc.Sum(data))
	return invitationPrefix + strings.ToLower(invitationEncoding.EncodeToString(data)), err
}

// ParseInvitation reads an invitation, which may have been wrapped over several lines.
func ParseInvitation(text string) (*rpc.Invitation, error) {
	text, ok := strings.CutPrefix(strings.ToLower(strings.Join(strings.Fields(text), "")), invitationPrefix)
	if !ok {
		return nil, rpc.Errorf(rpc.Code_INVALID, "that is not an invitation: those that dfs invite prints start with %s", invitationPrefix)
	}
	invitation := new(rpc.Invitation)
	data, err := invitationEncoding.DecodeString(strings.ToUpper(text))
	end := len(data) - crc32Size
	if err != nil || end < 0 || crc.Sum(data[:end]) != binary.LittleEndian.Uint32(data[end:]) ||
		proto.Unmarshal(data[:end], invitation) != nil || len(invitation.Seed) != ed25519.SeedSize {
		return nil, rpc.Errorf(rpc.Code_INVALID, "the invitation is cut short or mistyped: copy it again, whole")
	}
	return invitation, nil
}

const crc32Size = 4

// Trusts says whether an invitation is from the cluster whose certificate the keys hold.
func (k *Keys) Trusts(invitation *rpc.Invitation) bool {
	held := k.current()
	if held == nil {
		return false
	}
	first := fingerprint(held.authorities[0].Raw)
	return bytes.Equal(first, invitation.Authority) || bytes.Equal(first, invitation.FirstAuthority)
}

// Join uses up an invitation, and stores the certificate that the leader returns.
func (k *Keys) Join(ctx context.Context, invitation *rpc.Invitation, request *rpc.JoinRequest) (admission *rpc.Admission, err error) {
	err = k.Obtain(func(publicKey []byte) (*rpc.Admission, error) {
		request.PublicKey = publicKey
		admission, err = askLeader(ctx, invitee{invitation}, invitation.Addresses, rpc.TrustClient.Join, request)
		return admission, err
	})
	if errors.Is(err, transport.ErrRefused) {
		return nil, ErrSpentInvitation
	}
	return admission, err
}

// invitee is the rpc.Keys of someone who has only an invitation.
type invitee struct{ *rpc.Invitation }

func (i invitee) Client(ctx context.Context, conn net.Conn, server rpc.Role) (net.Conn, error) {
	key := ed25519.NewKeyFromSeed(i.Seed)
	certificate, err := x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), key.Public(), key)
	if err != nil {
		return nil, err
	}
	own := tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: key}
	secured := tls.Client(conn, tlsConfig(own, func(chain []*x509.Certificate) error {
		at := slices.IndexFunc(chain, func(c *x509.Certificate) bool { return bytes.Equal(fingerprint(c.Raw), i.Authority) })
		if at < 1 {
			return rpc.Errorf(rpc.Code_UNAUTHENTICATED, "it is not the cluster that made the invitation")
		} else if at > 1 { // a rotation has ended every invitation
			return ErrSpentInvitation
		}
		credential, err := verifyPeer(chain[0], chain[at])
		if err != nil {
			return err
		}
		return requireServer(credential, server)
	}))
	return secured, secured.HandshakeContext(ctx)
}

func (invitee) Server(context.Context, net.Conn) (net.Conn, rpc.Identity, error) {
	return nil, rpc.Identity{}, errNoCertificate
}

// askLeader tries each namenode in turn, for as long as an election may take. It also tries those that they
// name, because the leader may have joined since the addresses were noted.
func askLeader(ctx context.Context, keys rpc.Keys, addresses []string, call trustCall, request *rpc.JoinRequest) (*rpc.Admission, error) {
	addresses, failures := slices.Clone(addresses), map[string]error{}
	const electionTime, pause = 3 * time.Second, 200 * time.Millisecond
	backoff := retry.Backoff{First: pause, Longest: pause, Limit: electionTime, Start: time.Now()}
	for {
		for i := 0; i < len(addresses); i++ {
			asked := time.Now()
			admission, others, err := ask(ctx, keys, addresses[i], call, request)
			if rpc.CodeOf(err) == rpc.Code_NOT_LEADER && time.Since(asked) > electionTime/2 {
				backoff.Start = time.Now() // a leader that was stuck has given up, so the election is only beginning
			}
			if !rpc.IsNoLeader(err) && rpc.CodeOf(err) != rpc.Code_UNAUTHENTICATED {
				return admission, err
			}
			failures[addresses[i]] = err
			for _, other := range others.GetNamenodes() {
				if !slices.Contains(addresses, other.Address) {
					addresses = append(addresses, other.Address)
				}
			}
		}
		if failure := explainFailures(addresses, failures); backoff.Wait(ctx, failure) != nil {
			return nil, failure
		}
	}
}

// explainFailures returns a refusal if there was one, and otherwise what happened at each address.
func explainFailures(addresses []string, failures map[string]error) error {
	var reasons []string
	for _, address := range addresses {
		if rpc.CodeOf(failures[address]) == rpc.Code_UNAUTHENTICATED {
			return failures[address]
		}
		reasons = append(reasons, fmt.Sprintf("%s: %v", address, failures[address]))
	}
	return rpc.Errorf(rpc.Code_UNAVAILABLE, "no leading namenode was found (%s)", strings.Join(reasons, "; "))
}

// ask makes a call. If that namenode does not lead, ask also returns the namenodes that it knows.
func ask(ctx context.Context, keys rpc.Keys, address string, call trustCall, request *rpc.JoinRequest) (admission *rpc.Admission, others *rpc.NamenodeList, err error) {
	conn, err := transport.ConnectNamenode(keys, &rpc.Endpoint{Address: address})
	if err != nil {
		return nil, nil, err
	}
	defer conn.Close()
	admission, err = call(rpc.NewTrustClient(conn), ctx, request)
	if rpc.CodeOf(err) == rpc.Code_NOT_LEADER {
		others, _ = rpc.NewTrustClient(conn).ListNamenodes(ctx, &rpc.Empty{}) // after a failure there are only the addresses so far
	}
	return admission, others, rpc.AsError(err).Err()
}
