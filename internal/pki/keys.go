package pki

import (
	"bytes"
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"

	"dfs/internal/disk"
	"dfs/rpc"
)

// A keys folder is private, and has these files. Each starts with formatLine.
// keys.pem goes on with the private key, its certificate and the authorities', newest first, in
// one file so that a renewal is atomic. revoked has a credential's id on each line.
// retired, if it exists, has the number of authorities whose certificates are no longer accepted.
// revoked-proofs has such an id, a space and the namenodes' proof in hex, on each line.
const (
	keysFile    = "keys.pem"
	revokedFile = "revoked"
	proofsFile  = "revoked-proofs"
	retiredFile = "retired"
	formatLine  = "dfs keys 1\n"
)

func checkFormat(data []byte) ([]byte, error) {
	rest, ok := bytes.CutPrefix(data, []byte(formatLine))
	if !ok {
		return nil, fmt.Errorf("it does not start with %q, so it is damaged or from a newer dfs", formatLine)
	}
	return rest, nil
}

func encodeBundle(key crypto.Signer, certificates ...[]byte) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	bundle := append([]byte(formatLine), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})...)
	for _, certificate := range certificates {
		bundle = append(bundle, CertificatePEM(certificate)...)
	}
	return bundle, err
}

func parseBundle(data []byte) (tls.Certificate, error) {
	data, err := checkFormat(data)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(data, data)
}

// ownCertificate is the certificate that a party holds, with its key. A renewal replaces it whole.
type ownCertificate struct {
	chain       tls.Certificate
	credential  *rpc.Credential
	authorities lineage
}

func parseOwnCertificate(data []byte) (*ownCertificate, error) {
	chain, err := parseBundle(data)
	if err != nil {
		return nil, err
	}
	authorities, err := parseLineage(chain.Certificate[1:])
	if err != nil {
		return nil, err
	}
	credential, err := credentialOf(chain.Leaf)
	return &ownCertificate{chain, credential, authorities}, err
}

// Keys is a party's folder of keys. It implements rpc.Keys.
type Keys struct {
	dir     string
	invited func(key string) bool
	issued  func(rpc.Identity) bool // see AdmitOnlyIssued

	saving sync.Mutex // taken before mu; keeps an older list of revocations from replacing a newer one on disk

	mu       sync.Mutex      // guards the rest
	held     *ownCertificate // nil until the party has a certificate
	revoked  map[string]bool
	proofs   map[string][]byte  // by id; a revocation may have none
	conns    map[*peerConn]bool // open now, so that a revocation can end them
	rotation rotationState
}

// Open reads a folder that holds a certificate. For "" it returns nil, which is
// all that a party of a one-machine cluster needs.
func Open(dir string) (*Keys, error) {
	if dir == "" {
		return nil, nil
	}
	keys, err := load(dir)
	if errors.Is(err, fs.ErrPermission) || err == nil && keys.held == nil {
		return nil, fmt.Errorf("there is no certificate that you can read in %s: get one with dfs join", dir)
	}
	return keys, err
}

// Prepare makes the folder if need be, and reads whatever it holds. For "" it returns nil.
func Prepare(dir string) (*Keys, error) {
	if dir == "" {
		return nil, nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return load(dir)
}

func load(dir string) (*Keys, error) {
	k := &Keys{dir: dir, revoked: map[string]bool{}, proofs: map[string][]byte{}, conns: map[*peerConn]bool{}}
	for name, parse := range map[string]func([]byte) error{keysFile: k.parseKeys, revokedFile: k.parseRevoked, proofsFile: k.parseProofs, retiredFile: k.parseRetired} {
		path := filepath.Join(dir, name)
		data, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if err := parse(data); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return k, nil
}

func (k *Keys) parseKeys(data []byte) (err error) {
	k.held, err = parseOwnCertificate(data)
	return err
}

// save replaces a file. Several processes may share the folder.
func (k *Keys) save(name string, data []byte) error {
	dir, err := os.Open(k.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX); err != nil {
		return err
	}
	path := filepath.Join(k.dir, name)
	return disk.Replace(disk.OS, path, func(w io.Writer) error {
		if _, err := w.Write(data); err != nil || os.Geteuid() != 0 {
			return err
		}
		// Root may run a command with a node's keys. The node must still be able to read the new file.
		var folder unix.Stat_t
		if err := unix.Fstat(int(dir.Fd()), &folder); err != nil {
			return err
		}
		return os.Lchown(path+disk.TemporarySuffix, int(folder.Uid), int(folder.Gid))
	})
}

// Wire returns the keys as an interface, which is nil for nil keys.
func (k *Keys) Wire() rpc.Keys {
	if k == nil {
		return nil
	}
	return k
}

func (k *Keys) current() *ownCertificate {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.held
}

// Credential returns what the certificate says, or nil if there is none yet. Do not change it.
func (k *Keys) Credential() *rpc.Credential {
	if held := k.current(); held != nil {
		return held.credential
	}
	return nil
}

// Expires returns when the certificate expires, or the zero time if there is none yet.
func (k *Keys) Expires() time.Time {
	if held := k.current(); held != nil {
		return held.chain.Leaf.NotAfter
	}
	return time.Time{}
}

// Due says whether there is a certificate, and it is time to renew it. A certificate that starts
// in the future is due too, because browsers and older versions refuse it.
func (k *Keys) Due(now time.Time) bool {
	held := k.current()
	if held == nil {
		return false
	}
	age := now.Sub(held.chain.Leaf.NotBefore)
	return k.Outdated() || age < 0 || age > skew+renewAfter
}

// Lasts says whether the certificate has begun, and is valid for another day. There must be one.
func (k *Keys) Lasts(now time.Time) bool {
	certificate := k.current().chain.Leaf
	return !now.Before(certificate.NotBefore) && now.Add(day).Before(certificate.NotAfter)
}

// Obtain makes a new private key, gets a certificate for it from certify, and stores both.
func (k *Keys) Obtain(certify func(publicKey []byte) (*rpc.Admission, error)) error {
	key, err := newKey()
	if err != nil {
		return err
	}
	publicKey, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return err
	}
	admission, err := certify(publicKey)
	if err != nil {
		return err
	}
	data, err := encodeBundle(key, append([][]byte{admission.Certificate, admission.Authority}, admission.FormerAuthorities...)...)
	if err != nil {
		return err
	}
	held, err := parseOwnCertificate(data)
	if err != nil {
		return err
	}
	k.mu.Lock()
	k.held = held
	k.mu.Unlock()
	k.rotation.renewed.Raise()
	return k.save(keysFile, data)
}

// Renew gets a new certificate from the leader, at one of the addresses. It goes over TLS
// even within a machine, because the old certificate proves who is asking.
func (k *Keys) Renew(ctx context.Context, addresses []string) error {
	return k.Obtain(func(publicKey []byte) (*rpc.Admission, error) {
		admission, err := askLeader(ctx, k, addresses, rpc.TrustClient.Renew, &rpc.JoinRequest{PublicKey: publicKey})
		if err != nil {
			return nil, err
		}
		if len(admission.FormerAuthorities) < int(k.Certificate().Generation) {
			return nil, errors.New("the leader has an authority that was replaced, so the present certificate is kept: it runs from an old backup")
		}
		return admission, k.checkRenewal(admission.Certificate)
	})
}

// checkRenewal refuses a certificate that expires sooner than the one that is held. A
// leader of an older version issues such a one when its clock is behind.
func (k *Keys) checkRenewal(der []byte) error {
	renewed, err := x509.ParseCertificate(der)
	if err == nil && renewed.NotAfter.Before(k.Expires()) {
		return errors.New("the renewed certificate would expire before the present one, which is kept: check the leader's clock")
	}
	return err
}

type trustCall func(rpc.TrustClient, context.Context, *rpc.JoinRequest, ...grpc.CallOption) (*rpc.Admission, error)

// AuthorityPEM returns the cluster's authority, for programs that use HTTPS.
func (k *Keys) AuthorityPEM() []byte { return CertificatePEM(k.current().authorities.newest().Raw) }
