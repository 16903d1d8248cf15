package pki

import (
	"crypto"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"dfs/rpc"
)

// Each authority after a cluster's first carries an endorsement: its predecessor's signature of its
// key. Every party shows all of them in a handshake. So a party that was down during any number of
// rotations can still recognise its cluster. The certificates themselves are self-signed, because
// HTTPS clients need that.

// lineage is a cluster's authorities, from the first on. An authority's index is its generation.
type lineage []*x509.Certificate

const (
	endorsementScheme = "dfs-endorsement"
	// maxGeneration keeps a handshake well within the 256 KiB that TLS allows for certificates.
	maxGeneration = 200
)

// parseLineage reads certificates in the order of a handshake, which has the newest first.
func parseLineage(newestFirst [][]byte) (lineage, error) {
	var authorities lineage
	for _, der := range slices.Backward(newestFirst) {
		authority, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, err
		}
		authorities = append(authorities, authority)
	}
	if len(authorities) == 0 {
		return nil, errors.New("the authority's certificate is missing")
	}
	return authorities, nil
}

func (l lineage) newest() *x509.Certificate { return l[len(l)-1] }
func (l lineage) generation() uint32        { return uint32(len(l) - 1) }

// issuerOf returns the authority that must have signed a peer's certificate. A peer may show a
// longer lineage than this one, if each of its later authorities is endorsed by the one before.
func (l lineage) issuerOf(chain []*x509.Certificate) (authority *x509.Certificate, generation uint32, err error) {
	generation = uint32(max(len(chain)-2, 0))
	if generation <= l.generation() {
		return l[generation], generation, nil
	}
	authority = l.newest()
	for _, next := range slices.Backward(chain[1 : len(chain)-len(l)]) {
		if generation > maxGeneration || !endorses(authority, next) {
			return nil, 0, rpc.Errorf(rpc.Code_UNAUTHENTICATED, "the certificate of %q is not from %s", chain[0].Subject.CommonName, l[0].Subject.CommonName)
		}
		authority = next
	}
	return authority, generation, nil
}

// endorsed returns what a predecessor signs, given the new authority's public key in PKIX form.
func endorsed(publicKey []byte) []byte { return append([]byte(endorsementScheme), publicKey...) }

func endorses(older, newer *x509.Certificate) bool {
	if len(newer.URIs) != 1 || newer.URIs[0].Scheme != endorsementScheme {
		return false
	}
	signature, err := base64.RawURLEncoding.DecodeString(newer.URIs[0].Opaque)
	return err == nil && older.CheckSignature(x509.ECDSAWithSHA256, endorsed(newer.RawSubjectPublicKeyInfo), signature) == nil
}

// Generation says how many authorities the cluster had before this one.
func (a *Authority) Generation() uint32 { return a.lineage.generation() }

// Former returns the certificates of those, in DER, the newest first.
func (a *Authority) Former() (former [][]byte) {
	for _, authority := range slices.Backward(a.lineage[:a.Generation()]) {
		former = append(former, authority.Raw)
	}
	return former
}

// Successor makes the authority that replaces this one, in the form that ParseAuthority reads.
func (a *Authority) Successor(now time.Time) ([]byte, error) {
	if a.Generation() == maxGeneration {
		return nil, rpc.Errorf(rpc.Code_TOO_BIG, "the authority has been replaced %d times, the most allowed", maxGeneration)
	}
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	publicKey, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256(endorsed(publicKey))
	signature, err := a.key.Sign(rand.Reader, digest[:], crypto.SHA256)
	if err != nil {
		return nil, err
	}
	name := a.lineage[0].Subject
	name.CommonName = fmt.Sprintf("%s, authority %d", name.CommonName, a.Generation()+2)
	certificate, err := signAuthority(key, name, now, &url.URL{Scheme: endorsementScheme, Opaque: base64.RawURLEncoding.EncodeToString(signature)})
	if err != nil {
		return nil, err
	}
	return encodeBundle(key, append([][]byte{certificate, a.Certificate()}, a.Former()...)...)
}

func describe(certificate *x509.Certificate, generation uint32) *rpc.IssuedCertificate {
	return &rpc.IssuedCertificate{Fingerprint: fingerprint(certificate.Raw), Expires: certificate.NotAfter.UnixNano(), Generation: generation}
}

// Describe returns what the registry notes of a certificate that has been issued.
func Describe(admission *rpc.Admission) (*rpc.IssuedCertificate, error) {
	certificate, err := x509.ParseCertificate(admission.Certificate)
	if err != nil {
		return nil, err
	}
	return describe(certificate, uint32(len(admission.FormerAuthorities))), nil
}
