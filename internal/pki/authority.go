// Package pki is a cluster's own certificate authority, and the keys with which
// its parties prove themselves to each other.
//
// A certificate names a role, not a host: any party of the right role may be at
// any address. Every TLS connection is mutual and of version 1.3. A certificate
// is renewed under the same credential id, so revoking that id revokes all of its certificates.
// The authority can be replaced while the cluster serves: see lineage.go.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"net"
	"net/url"
	"regexp"
	"slices"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

const (
	day = 24 * time.Hour
	// A certificate is renewed early, so a machine may be off for most of a year.
	lifetime   = 365 * day
	renewAfter = 30 * day
	// skew is how far a certificate's start is dated back, because browsers and older versions check the start.
	skew = day
)

// Authority issues a cluster's certificates.
type Authority struct {
	lineage lineage // ends with its own certificate
	key     crypto.Signer
}

// P-256 is what browsers and Java accept, for HTTPS with the same certificates.
func newKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// NewAuthority makes an authority, in the form that ParseAuthority reads.
func NewAuthority(cluster string, now time.Time) ([]byte, error) {
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	certificate, err := signAuthority(key, pkix.Name{CommonName: "dfs cluster " + cluster}, now)
	if err != nil {
		return nil, err
	}
	return encodeBundle(key, certificate)
}

// signAuthority returns an authority's certificate, which it signs itself.
func signAuthority(key crypto.Signer, name pkix.Name, now time.Time, uris ...*url.URL) ([]byte, error) {
	template := &x509.Certificate{
		Subject:               name,
		URIs:                  uris,
		NotBefore:             time.Unix(0, 0), // the clock may be ahead
		NotAfter:              now.AddDate(100, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	return x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
}

// ParseAuthority reads what NewAuthority or Successor made.
func ParseAuthority(encoded []byte) (*Authority, error) {
	bundle, err := parseBundle(encoded)
	if err != nil {
		return nil, err
	}
	authorities, err := parseLineage(bundle.Certificate)
	return &Authority{lineage: authorities, key: bundle.PrivateKey.(crypto.Signer)}, err
}

// Certificate returns the authority's own certificate, in DER.
func (a *Authority) Certificate() []byte { return a.lineage.newest().Raw }

var (
	// Lengths are checked separately. A counted repetition would take milliseconds to compile, at the start of every command.
	namePattern = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.@-]*$`)
	hostPattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)
	roles       = []rpc.Role{rpc.RoleNamenode, rpc.RoleDatanode, rpc.RoleMount, rpc.RoleAdmin, rpc.RoleUser}
)

// MaxName bounds the name of a credential, in characters.
const MaxName = 64

// CheckTerms says whether a credential can be issued on these terms, once it has a name.
func CheckTerms(terms *rpc.Credential) error {
	switch role := rpc.Role(terms.GetRole()); {
	case !slices.Contains(roles, role):
		return rpc.Errorf(rpc.Code_INVALID, "%q is not one of the roles %v", role, roles)
	case role == rpc.RoleUser && terms.Name == "":
		return rpc.Errorf(rpc.Code_INVALID, "a user needs a name")
	case role == rpc.RoleUser && terms.Uid == 0:
		return rpc.Errorf(rpc.Code_INVALID, "uid 0 passes every check: invite an admin, or give the user's own uid")
	case terms.Name != "" && (!namePattern.MatchString(terms.Name) || utf8.RuneCountInString(terms.Name) > MaxName):
		return rpc.Errorf(rpc.Code_INVALID, "%q is not a name of up to %d letters, digits and _.@-", terms.Name, MaxName)
	case terms.SquashRoot && role != rpc.RoleMount:
		return rpc.Errorf(rpc.Code_INVALID, "only a mount has a root to squash")
	case terms.CheckpointNode && role != rpc.RoleNamenode:
		return rpc.Errorf(rpc.Code_INVALID, "only a namenode can be a checkpoint node")
	case len(terms.Groups) > 1024 || len(terms.Hosts) > maxHosts:
		return rpc.Errorf(rpc.Code_INVALID, "a certificate holds at most 1024 groups and 16 hosts")
	case len(terms.Subdir) > 0 && role != rpc.RoleMount && role != rpc.RoleUser:
		return rpc.Errorf(rpc.Code_INVALID, "only a mount or a user can be confined to a directory")
	case len(terms.Subdir) > 0:
		return rpc.CheckSubdir(string(terms.Subdir))
	}
	return nil
}

// uriScheme returns the scheme of the URI in which a certificate carries a credential. A confined
// one has a scheme of its own, so that a program which would ignore the confinement refuses the certificate.
func uriScheme(credential *rpc.Credential) string {
	if len(credential.Subdir) > 0 {
		return "dfs-confined-credential"
	}
	return "dfs-credential"
}

// Issue returns a certificate, in DER, for a public key in PKIX form.
func (a *Authority) Issue(credential *rpc.Credential, publicKey []byte, now time.Time) ([]byte, error) {
	return a.Reissue(credential, publicKey, now, time.Time{})
}

// Reissue is Issue in place of a certificate that expires at some time. The new one
// never expires sooner, so a clock that is far behind cannot lock its holder out.
func (a *Authority) Reissue(credential *rpc.Credential, publicKey []byte, now, expires time.Time) ([]byte, error) {
	if err := CheckTerms(credential); err != nil {
		return nil, err
	}
	if credential.Name == "" {
		return nil, rpc.Errorf(rpc.Code_INVALID, "a %s needs a name", credential.Role)
	}
	key, err := x509.ParsePKIXPublicKey(publicKey)
	if _, usable := key.(*ecdsa.PublicKey); err != nil || !usable {
		return nil, rpc.Errorf(rpc.Code_INVALID, "the public key is not an ECDSA key")
	}
	encoded, err := proto.Marshal(credential)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: credential.Name, OrganizationalUnit: []string{credential.Role}},
		NotBefore:   now.Add(-skew),
		NotAfter:    now.Add(lifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		URIs:        []*url.URL{{Scheme: uriScheme(credential), Opaque: base64.RawURLEncoding.EncodeToString(encoded)}},
	}
	if expires.After(template.NotAfter) {
		template.NotAfter = expires
	}
	if role := rpc.Role(credential.Role); role == rpc.RoleNamenode || role == rpc.RoleDatanode {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	for _, host := range credential.Hosts {
		if address := net.ParseIP(host); address != nil {
			template.IPAddresses = append(template.IPAddresses, address)
		} else if hostPattern.MatchString(host) && len(host) <= 253 {
			template.DNSNames = append(template.DNSNames, host)
		} else {
			return nil, rpc.Errorf(rpc.Code_INVALID, "%q is neither a host name nor an IP address", host)
		}
	}
	return x509.CreateCertificate(rand.Reader, template, a.lineage.newest(), key, a.key)
}

// withoutStart returns a copy of a certificate that is valid at any time before it expires.
// A start in the future only shows that the issuer's clock or this machine's is wrong.
func withoutStart(certificate *x509.Certificate) *x509.Certificate {
	undated := *certificate
	undated.NotBefore = time.Time{}
	return &undated
}

func credentialOf(certificate *x509.Certificate) (*rpc.Credential, error) {
	errNoRole := errors.New("the certificate names no role")
	if len(certificate.URIs) != 1 {
		return nil, errNoRole
	}
	encoded, err := base64.RawURLEncoding.DecodeString(certificate.URIs[0].Opaque)
	if err != nil {
		return nil, err
	}
	credential := new(rpc.Credential)
	if proto.Unmarshal(encoded, credential) != nil || certificate.URIs[0].Scheme != uriScheme(credential) {
		return nil, errNoRole
	}
	return credential, nil
}

// CertificatePEM returns a certificate as other programs import it.
func CertificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
