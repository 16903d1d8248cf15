package nn

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"dfs/rpc"
	"dfs/rpc/transport"
)

// Every node and client keeps what is revoked, so a restored log can learn it again. Each
// revocation comes with a proof, a MAC that only namenodes can make: no member can invent one.

// revocations is what follows from the tables of revocations and restores. It never changes.
type revocations struct {
	revoked   []string
	proofs    map[string][]byte             // by the ids in revoked
	datanodes int                           // how many of those are datanodes
	tokens    map[uint32]*rpc.RevokedTokens // by uid
	restore   *rpc.Restore                  // nil if this log was never restored
}

func (s *server) loadRevoked() {
	loaded := &revocations{proofs: map[string][]byte{}, tokens: map[uint32]*rpc.RevokedTokens{}, restore: restores.get(s, latestRestore)}
	for _, credential := range revoked.all(s) {
		loaded.revoked = append(loaded.revoked, credential.Id)
		loaded.proofs[credential.Id] = s.certificateProof(credential.Id)
		if credential.Role == string(rpc.RoleDatanode) {
			loaded.datanodes++
		}
	}
	for _, record := range revokedTokens.all(s) {
		loaded.tokens[record.Uid] = record
	}
	s.trust.Store(loaded)
	if s.keys != nil {
		s.noteFailure("saving the list of revoked certificates", errors.Join(s.keys.Revoke(loaded.revoked), s.keys.KeepProofs(loaded.proofs)))
	}
	s.news.raise()
}

// sign returns a MAC under the cluster's own secret, which only namenodes have.
func (s *server) sign(format string, values ...any) []byte {
	mac := hmac.New(sha256.New, s.state.secret())
	fmt.Fprintf(mac, format, values...)
	return mac.Sum(nil)
}

const proofLength = 16

func (s *server) certificateProof(id string) []byte {
	return s.sign("revoked certificate %s", id)[:proofLength]
}

// blockSecret signs block tokens. Datanodes get it, not the cluster's own secret. It changes
// whenever one of them is revoked, and at a restore, which may have lost count of those.
func (s *server) blockSecret() rpc.Secret {
	trust := s.trust.Load()
	return s.sign("block tokens %d%s", trust.datanodes, trust.restore.GetSalt())
}

func (s trustService) Remind(ctx context.Context, remembered *rpc.Revocations) (*rpc.Empty, error) {
	t, err := s.confirmLeadForMember(ctx)
	if err != nil {
		return nil, err
	}
	t.registry.Lock()
	defer t.registry.Unlock()
	return &rpc.Empty{}, t.relearn(remembered, transport.Peer(ctx).Has(rpc.RoleAdmin))
}

// mayHaveLostChanges says whether others can remember a revocation that this log lacks.
func (t *term) mayHaveLostChanges() bool {
	return t.trust.Load().restore != nil || t.ahead.Load() != nil
}

// relearn logs the revocations that a restore has lost: those that are proven or, if their
// source could revoke them anyway, all. It needs t.registry.
func (t *term) relearn(remembered *rpc.Revocations, trusted bool) error {
	if !t.mayHaveLostChanges() {
		return nil
	}
	for id, proof := range remembered.GetCertificates() {
		if trusted || hmac.Equal(proof, t.certificateProof(id)) {
			if err := t.revokeAgain(id); err != nil {
				return err
			}
		}
	}
	for _, record := range remembered.GetTokens() {
		if err := t.relearnTokens(record); err != nil {
			return err
		}
	}
	return nil
}

// revokeAgain revokes a credential, which may have been issued in the lost changes too.
func (t *term) revokeAgain(id string) error {
	if t.trust.Load().proofs[id] != nil {
		return nil
	}
	credential := credentials.get(t.server, id)
	switch {
	case credential == nil:
		return revoked.put(t, id, &rpc.Credential{Id: id, Revoked: true})
	case credential.Role == string(rpc.RoleNamenode):
		return nil // membership decides that: see revokeFormerNamenodes
	}
	return t.revoke(credential)
}

// unprovenClaims has the datanodes that call a credential revoked, and have no proof
// because the first version of dfs gave none. Its keys are ids; t.registry guards it.
type unprovenClaims map[string][]string

// relearnFromDatanode is relearn, and also weighs what the datanode cannot prove.
func (t *term) relearnFromDatanode(name string, remembered *rpc.Revocations) error {
	if err := t.relearn(remembered, false); err != nil || t.trust.Load().restore == nil {
		return err
	}
	if t.claims == nil {
		t.claims = unprovenClaims{}
	}
	for id := range remembered.GetCertificates() {
		if t.trust.Load().proofs[id] != nil || slices.Contains(t.claims[id], name) {
			continue
		}
		t.claims[id] = append(t.claims[id], name)
		if err := t.weighClaims(id); err != nil {
			return err
		}
	}
	return nil
}

// weighClaims revokes a credential from before the restore, if enough datanodes claim that
// it was. One is enough for a user or a mount. To lock out an admin or a node takes most of them.
func (t *term) weighClaims(id string) error {
	claims, credential := len(t.claims[id]), credentials.get(t.server, id)
	if claims == 0 || credential.GetIssued() > t.trust.Load().restore.GetTime() {
		return nil
	}
	role := rpc.Role(credential.GetRole())
	if role == rpc.RoleUser || role == rpc.RoleMount || claims > max(1, len(datanodes.all(t.server))/2) {
		return t.revokeAgain(id)
	}
	return nil
}
