package trust

import (
	"bytes"
	"slices"

	"dfs/internal/pki"
	"dfs/nn/replicated"
	"dfs/rpc"
)

// The registry lists the latest certificates of each credential, by its id. After a rotation, that
// tells them from those that a thief of the former authority's key makes. The namenodes' have a table
// of their own, because a change of one ends connections.
const (
	memberCertificates   replicated.Table[*rpc.IssuedCertificates] = "certificates"
	namenodeCertificates replicated.Table[*rpc.IssuedCertificates] = "namenode-certificates"

	// maxIssued is more than a year of renewals. Several processes may share a credential, and each renews it.
	maxIssued = 32
)

func certificatesOf(credential *rpc.Credential) replicated.Table[*rpc.IssuedCertificates] {
	if credential.Role == string(rpc.RoleNamenode) {
		return namenodeCertificates
	}
	return memberCertificates
}

// issuedTo returns nil for a credential that has not been used at this feature level.
func (n *Node) issuedTo(credential *rpc.Credential) *rpc.IssuedCertificates {
	return certificatesOf(credential).Get(n.State, credential.Id)
}

func sameAs(certificate *rpc.IssuedCertificate) func(*rpc.IssuedCertificate) bool {
	return func(other *rpc.IssuedCertificate) bool {
		return bytes.Equal(other.Fingerprint, certificate.GetFingerprint())
	}
}

// wasIssued says whether the registry lists the certificate of a peer that has one.
func (n *Node) wasIssued(peer rpc.Identity) bool {
	return slices.ContainsFunc(n.issuedTo(peer.Terms).GetCertificates(), sameAs(peer.Certificate))
}

// hasExpired says that every certificate of a credential is known to have expired.
func (n *Node) hasExpired(credential *rpc.Credential) bool {
	expires := n.issuedTo(credential).Expires()
	return expires != 0 && expires < n.Now().UnixNano()
}

// issue certifies a key for a credential, and lists the certificate. The peer is the one who asks.
func (l *Leader) issue(credential *rpc.Credential, publicKey []byte, peer rpc.Identity) (*rpc.Admission, error) {
	admission, err := l.recertify(credential, publicKey, peer.Expires)
	if err != nil {
		return nil, err
	}
	certificate, err := pki.Describe(admission)
	if err != nil {
		return nil, err
	}
	issued := l.issuedTo(credential).GetCertificates()
	// A holder whose folder is read-only comes with the same certificate again and again, so that one must stay.
	if peer.Certificate != nil && (l.wasIssued(peer) || l.mayAdopt(peer)) {
		issued = append(slices.DeleteFunc(issued, sameAs(peer.Certificate)), peer.Certificate)
	}
	return admission, l.listIssued(credential, append(issued, certificate))
}

func (l *Leader) listIssued(credential *rpc.Credential, issued []*rpc.IssuedCertificate) error {
	if l.State.Level() < rotationLevel {
		return nil
	}
	record := &rpc.IssuedCertificates{Certificates: issued[max(0, len(issued)-maxIssued):], Restore: l.Restore.Latest().GetSalt()}
	return certificatesOf(credential).Put(l.term, credential.Id, record)
}

// mayAdopt says whether a certificate that is not listed may have been issued all the same: before the
// feature level that lists them, or in the changes that a restore has lost. That holds for one of each credential.
func (l *Leader) mayAdopt(peer rpc.Identity) bool {
	record := l.issuedTo(peer.Terms)
	if peer.Certificate.Generation != l.generation() {
		return false
	}
	return record == nil && credentials.Get(l.State, peer.Credential) != nil || !bytes.Equal(record.GetRestore(), l.Restore.Latest().GetSalt())
}

// adoptCertificate lists the certificate of a peer that has connected, if mayAdopt allows it.
func (l *Leader) adoptCertificate(peer rpc.Identity) error {
	if peer.Certificate == nil || peer.Role == rpc.RoleNamenode || l.State.Level() < rotationLevel {
		return nil
	}
	isNews := func() bool { return l.issuedTo(peer.Terms) == nil || !l.wasIssued(peer) && l.mayAdopt(peer) }
	if !isNews() {
		return nil
	}
	l.term.RegistryMu.Lock()
	defer l.term.RegistryMu.Unlock()
	if !isNews() {
		return nil
	}
	issued := l.issuedTo(peer.Terms).GetCertificates()
	if l.mayAdopt(peer) { // otherwise an empty record says so, also once the credential is known
		issued = append(issued, peer.Certificate)
	}
	return l.listIssued(peer.Terms, issued)
}

// listNamenodeCertificates lists the certificates that the namenodes have issued to themselves. Once a rotation
// has ended, it drops the older ones of a namenode that has a new one: a stolen folder holds their keys.
func (l *Leader) listNamenodeCertificates(reportOf func(namenode string) *rpc.NamenodeReport) error {
	for _, member := range l.Namenodes() {
		held := reportOf(member.Name).GetCertificate()
		if held == nil || held.Generation != l.generation() {
			continue
		}
		credential := l.namenodeCredential(member.Name)
		if credential == nil {
			continue
		}
		before := l.issuedTo(credential).GetCertificates()
		issued := slices.DeleteFunc(slices.Clone(before), func(c *rpc.IssuedCertificate) bool { return c.Generation < l.retired() })
		if !slices.ContainsFunc(issued, sameAs(held)) {
			issued = append(issued, held)
		} else if len(issued) == len(before) {
			continue
		}
		if err := l.listIssued(credential, issued); err != nil {
			return err
		}
	}
	return nil
}

// namenodeCredential is nodeCredential for a namenode. It remembers the answer, because a search reads every credential.
func (l *Leader) namenodeCredential(name string) *rpc.Credential {
	credential := credentials.Get(l.State, l.namenodeIDs[name])
	if credential == nil {
		credential = l.nodeCredential(string(rpc.RoleNamenode), name)
		l.namenodeIDs[name] = credential.GetId()
	}
	return credential
}
