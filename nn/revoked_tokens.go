package nn

import (
	"crypto/hmac"
	"slices"
	"strconv"

	"dfs/rpc"
)

// Datanodes remember revoked bearer tokens, for a restored log to learn again. A user can
// revoke any number, so a record names only the latest few, and counts the rest.

const revokedTokens table[*rpc.RevokedTokens] = "revoked-tokens" // by uid

// namedTokens is how many of a user's revoked tokens are named.
const namedTokens = 32

func uidKey(uid uint32) string { return strconv.FormatUint(uint64(uid), 10) }

// shortID is the first 64 bits of a token's id.
func shortID(token *rpc.Credential) uint64 {
	id, _ := strconv.ParseUint(token.Id[:16], 16, 64) // tokenID made it
	return id
}

func (s *server) tokensProof(record *rpc.RevokedTokens) []byte {
	return s.sign("revoked tokens %d %d %x", record.Uid, record.Count, record.Latest)[:proofLength]
}

// revokeToken needs t.registry.
func (t *term) revokeToken(token *rpc.Credential) error {
	older := t.trust.Load().tokens[token.Uid]
	latest := append(slices.Clone(older.GetLatest()), shortID(token))
	record := &rpc.RevokedTokens{Uid: token.Uid, Count: older.GetCount() + 1, Latest: latest[max(0, len(latest)-namedTokens):]}
	record.Proof = t.tokensProof(record)
	if err := revokedTokens.put(t, uidKey(token.Uid), record); err != nil {
		return err
	}
	if err := tokens.remove(t, token.Id); rpc.CodeOf(err) != rpc.Code_NOT_FOUND {
		return err
	}
	return nil // it has expired
}

// relearnTokens revokes the tokens that a record names. If more were revoked than it
// names, any of the user's may be among them, so all are revoked. That includes those that
// seem to have expired, as this machine's clock may be ahead.
func (t *term) relearnTokens(record *rpc.RevokedTokens) error {
	own := t.trust.Load().tokens[record.Uid]
	if own != nil && hmac.Equal(record.Proof, own.Proof) || !hmac.Equal(record.Proof, t.tokensProof(record)) {
		return nil
	}
	all := record.Count > own.GetCount()+uint64(len(record.Latest))
	for _, token := range tokens.all(t.server) {
		if token.Uid == record.Uid && (all || slices.Contains(record.Latest, shortID(token))) {
			if err := t.revokeToken(token); err != nil {
				return err
			}
		}
	}
	if record.Count <= t.trust.Load().tokens[record.Uid].GetCount() {
		return nil
	}
	return revokedTokens.put(t, uidKey(record.Uid), record)
}

// tokensChangedSince returns the records that differ from older's, which may be nil.
func (r *revocations) tokensChangedSince(older *revocations) (changed []*rpc.RevokedTokens) {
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
