package trust

import (
	"context"
	"crypto/hmac"
	"slices"

	"dfs/nn/replicated"
	"dfs/rpc"
	"dfs/rpc/transport"
)

// Every node and client remembers what is revoked, so that a restored log can learn it again. Each
// revocation comes with a proof, a MAC that only namenodes can make. So no member can invent one.

const proofLength = 16

func (n *Node) certificateProof(id string) []byte {
	return n.sign("revoked certificate %s", id)[:proofLength]
}

func (n *Node) tokensProof(record *rpc.RevokedTokens) []byte {
	return n.sign("revoked tokens %d %d %x", record.Uid, record.Count, record.Latest)[:proofLength]
}

// Remind takes the revocations that a client remembers.
func (s Service) Remind(ctx context.Context, remembered *rpc.Revocations) (*rpc.Empty, error) {
	l, err := s.gate.Member(ctx)
	if err != nil {
		return nil, err
	}
	l.term.RegistryMu.Lock()
	defer l.term.RegistryMu.Unlock()
	return &rpc.Empty{}, l.relearn(remembered, transport.Peer(ctx).Has(rpc.RoleAdmin))
}

// relearn logs the revocations that a restore has lost. It takes only those with a proof, unless
// their source is trusted, which means that it could revoke them anyway.
func (l *Leader) relearn(remembered *rpc.Revocations, trusted bool) error {
	if !l.check.MayHaveLostChanges() {
		return nil
	}
	for id, proof := range remembered.GetCertificates() {
		if trusted || hmac.Equal(proof, l.certificateProof(id)) {
			if err := l.revokeAgain(id); err != nil {
				return err
			}
		}
	}
	for _, record := range remembered.GetTokens() {
		if err := l.relearnTokens(record); err != nil {
			return err
		}
	}
	return nil
}

// revokeAgain revokes a certificate. The log may have lost the record of its issue too.
func (l *Leader) revokeAgain(id string) error {
	if l.Revocations().proofs[id] != nil {
		return nil
	}
	credential := credentials.Get(l.State, id)
	switch {
	case credential == nil:
		return revoked.Put(l.term, id, &rpc.Credential{Id: id, Revoked: true})
	case credential.Role == string(rpc.RoleNamenode):
		return nil // membership decides that: see revokeFormerNamenodes
	}
	return l.revoke(credential)
}

// relearnTokens revokes the tokens that a record names. If more were revoked than it names, any of
// the user's tokens may be among them, so all are revoked. That includes those that seem to have
// expired, because this machine's clock may be ahead.
func (l *Leader) relearnTokens(record *rpc.RevokedTokens) error {
	own := l.Revocations().tokens[record.Uid]
	if own != nil && hmac.Equal(record.Proof, own.Proof) || !hmac.Equal(record.Proof, l.tokensProof(record)) {
		return nil
	}
	all := record.Count > own.GetCount()+uint64(len(record.Latest))
	for _, token := range tokens.All(l.State) {
		if token.Uid == record.Uid && (all || slices.Contains(record.Latest, shortID(token))) {
			if err := l.revokeToken(token); err != nil {
				return err
			}
		}
	}
	if record.Count <= l.Revocations().tokens[record.Uid].GetCount() {
		return nil
	}
	return revokedTokens.Put(l.term, uidKey(record.Uid), record)
}

// RelearnFromDatanode logs the lost revocations that a datanode remembers. A keys folder may hold
// some from before there were proofs, and those are put to a vote. The caller holds RegistryMu.
func (l *Leader) RelearnFromDatanode(name string, remembered *rpc.Revocations) error {
	if err := l.relearn(remembered, false); err != nil || l.Restore.Latest() == nil {
		return err
	}
	for id := range remembered.GetCertificates() {
		if l.Revocations().proofs[id] != nil || slices.Contains(l.unproven[id], name) {
			continue
		}
		l.unproven[id] = append(l.unproven[id], name)
		if err := l.revokeIfEnoughAgree(id); err != nil {
			return err
		}
	}
	return nil
}

// revokeIfEnoughAgree revokes a certificate from before the restore, if enough datanodes say without
// proof that it was revoked. One is enough for a user or a mount. An admin or a node takes most of them.
func (l *Leader) revokeIfEnoughAgree(id string) error {
	votes, credential := len(l.unproven[id]), credentials.Get(l.State, id)
	if votes == 0 || credential.GetIssued() > l.Restore.Latest().GetTime() {
		return nil
	}
	role := rpc.Role(credential.GetRole())
	if role == rpc.RoleUser || role == rpc.RoleMount || votes > max(1, len(replicated.Datanodes.Keys(l.State))/2) {
		return l.revokeAgain(id)
	}
	return nil
}
