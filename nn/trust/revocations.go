package trust

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"dfs/nn/restore"
	"dfs/rpc"
	"dfs/rpc/transport"
)

// Revocations is a summary of the registry's revocations at one moment. It never changes.
type Revocations struct {
	ids       []string                      // of the revoked certificates
	proofs    map[string][]byte             // by those ids
	datanodes int                           // how many of those certificates are datanodes'
	tokens    map[uint32]*rpc.RevokedTokens // by uid
	salt      []byte                        // of the latest restore
}

// Revocations returns the current summary. Every change gives a new pointer.
func (n *Node) Revocations() *Revocations { return n.revocations.Load() }

// NeedsLoad says whether Load must be called after an edit.
func NeedsLoad(edit *rpc.Edit) bool {
	return revoked.ChangedBy(edit) || revokedTokens.ChangedBy(edit) || restore.Table.ChangedBy(edit) ||
		rotations.ChangedBy(edit) || namenodeCertificates.ChangedBy(edit)
}

// Load reads the revocations, the rotation and the latest restore from the state, and closes the connections
// that they forbid. It fails only if the keys folder cannot be written, and has then done all the rest.
func (n *Node) Load() error {
	defer n.Changed.Raise()
	n.rotation.Store(rotations.Get(n.State, latestRotation))
	loaded := &Revocations{
		proofs: map[string][]byte{}, tokens: map[uint32]*rpc.RevokedTokens{},
		salt: restore.Table.Get(n.State, restore.LatestKey).GetSalt(),
	}
	for _, credential := range revoked.All(n.State) {
		loaded.ids = append(loaded.ids, credential.Id)
		loaded.proofs[credential.Id] = n.certificateProof(credential.Id)
		if credential.Role == string(rpc.RoleDatanode) {
			loaded.datanodes++
		}
	}
	for _, record := range revokedTokens.All(n.State) {
		loaded.tokens[record.Uid] = record
	}
	n.revocations.Store(loaded)
	n.Restore.Load(n.State)
	if n.Keys == nil {
		return nil
	}
	return errors.Join(n.Keys.Revoke(loaded.ids), n.Keys.KeepProofs(loaded.proofs), n.followRotation())
}

// TokensChangedSince returns the records of revoked tokens that differ from older's. Older may be nil.
func (r *Revocations) TokensChangedSince(older *Revocations) (changed []*rpc.RevokedTokens) {
	if r == older {
		return nil
	}
	for uid, record := range r.tokens {
		if older == nil || older.tokens[uid].GetCount() != record.Count {
			changed = append(changed, record)
		}
	}
	return changed
}

// sign returns a MAC under the cluster's own secret, which only namenodes have.
func (n *Node) sign(format string, values ...any) []byte {
	mac := hmac.New(sha256.New, n.secret())
	fmt.Fprintf(mac, format, values...)
	return mac.Sum(nil)
}

// BlockSecret returns the key that signs block tokens. Datanodes get it in place of the cluster's own
// secret. It changes at a rotation, and whenever a datanode is revoked. It also changes at a restore, which may have
// lost such a revocation.
func (n *Node) BlockSecret() rpc.Secret {
	revocations := n.Revocations()
	return n.sign("block tokens %d%s", revocations.datanodes, revocations.salt)
}

// Revoke revokes a certificate, a token or an invitation, by its id.
func (s Service) Revoke(ctx context.Context, which *rpc.Credential) (*rpc.Empty, error) {
	return s.gate.Administer(ctx, func(l *Leader) error {
		if l.Restore.Unaccepted() {
			return l.check.RefuseIfProvisional() // no other node would hear of it
		}
		credential, token := credentials.Get(l.State, which.Id), tokens.Get(l.State, which.Id)
		switch {
		case credential == nil && revoked.Get(l.State, which.Id) != nil:
			return nil
		case token != nil:
			return l.revokeToken(token)
		case credential == nil:
			return l.revokeInvitation(which.Id)
		case credential.Role == string(rpc.RoleNamenode):
			return rpc.Errorf(rpc.Code_INVALID, "%s is a namenode: removing it from the cluster revokes its certificate", credential.Name)
		case credential.Id == transport.Peer(ctx).Credential:
			return rpc.Errorf(rpc.Code_INVALID, "that is your own certificate, which may be the last admin's: have another admin revoke it")
		}
		return l.revoke(credential)
	})
}

func (l *Leader) revoke(credential *rpc.Credential) error {
	credential.Revoked = true
	if err := revoked.Put(l.term, credential.Id, credential); err != nil {
		return err
	}
	if err := credentials.Remove(l.term, credential.Id); err != nil || l.issuedTo(credential) == nil {
		return err
	}
	return certificatesOf(credential).Remove(l.term, credential.Id)
}

// revokeFormerNamenodes revokes the certificates of namenodes that are no longer members. It also
// revokes any certificate that has the leader's name, other than the one that the leader holds.
func (l *Leader) revokeFormerNamenodes() error {
	if l.Keys == nil || l.Restore.Unaccepted() {
		return nil
	}
	members := l.Namenodes()
	for _, credential := range credentials.All(l.State) {
		isHolder := func(member *rpc.NamenodeStatus) bool { return member.Name == credential.Name }
		replaced := credential.Name == l.Name && credential.Id != l.Keys.Credential().GetId()
		if credential.Role == string(rpc.RoleNamenode) && (replaced || !slices.ContainsFunc(members, isHolder)) {
			if err := l.revoke(credential); err != nil {
				return err
			}
		}
	}
	return nil
}

// namedTokens is how many of a user's revoked tokens are named. A user can revoke any number,
// so the record that datanodes remember names only the latest few, and counts the rest.
const namedTokens = 32

func uidKey(uid uint32) string { return strconv.FormatUint(uint64(uid), 10) }

// shortID is the first 64 bits of a token's id.
func shortID(token *rpc.Credential) uint64 {
	id, _ := strconv.ParseUint(token.Id[:16], 16, 64) // tokenID made it
	return id
}

func (l *Leader) revokeToken(token *rpc.Credential) error {
	older := l.Revocations().tokens[token.Uid]
	latest := append(slices.Clone(older.GetLatest()), shortID(token))
	record := &rpc.RevokedTokens{Uid: token.Uid, Count: older.GetCount() + 1, Latest: latest[max(0, len(latest)-namedTokens):]}
	record.Proof = l.tokensProof(record)
	if err := revokedTokens.Put(l.term, uidKey(token.Uid), record); err != nil {
		return err
	}
	return tokens.RemoveIfPresent(l.term, token.Id)
}
