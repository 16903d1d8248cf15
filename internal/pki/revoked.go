package pki

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Revoke refuses the credentials from now on, and ends their connections. Nothing undoes it.
func (k *Keys) Revoke(ids []string) error {
	k.saving.Lock()
	defer k.saving.Unlock()
	k.mu.Lock()
	before := len(k.revoked)
	for _, id := range ids {
		k.revoked[id] = true
	}
	if len(k.revoked) == before {
		k.mu.Unlock()
		return nil
	}
	for conn := range k.conns {
		if k.revoked[conn.peer.Credential] {
			_ = conn.NetConn().Close()
		}
	}
	lines := strings.Join(slices.Sorted(maps.Keys(k.revoked)), "\n")
	k.mu.Unlock()
	return k.save(revokedFile, []byte(formatLine+lines+"\n"))
}

// KeepProofs saves the namenodes' proofs of revocations, by id, for a namenode that is restored.
func (k *Keys) KeepProofs(proofs map[string][]byte) error {
	k.saving.Lock()
	defer k.saving.Unlock()
	k.mu.Lock()
	changed := false
	for id, proof := range proofs {
		if len(proof) > 0 && !bytes.Equal(proof, k.proofs[id]) {
			k.proofs[id], changed = proof, true
		}
	}
	if !changed {
		k.mu.Unlock()
		return nil
	}
	text := []byte(formatLine)
	for _, id := range slices.Sorted(maps.Keys(k.proofs)) {
		text = fmt.Appendf(text, "%s %x\n", id, k.proofs[id])
	}
	k.mu.Unlock()
	return k.save(proofsFile, text)
}

// Revoked returns the ids of the revoked credentials, each with its proof or with nil.
func (k *Keys) Revoked() map[string][]byte {
	k.mu.Lock()
	defer k.mu.Unlock()
	all := make(map[string][]byte, len(k.revoked))
	for id := range k.revoked {
		all[id] = k.proofs[id]
	}
	return all
}

// IsRevoked says whether a credential is known to be revoked.
func (k *Keys) IsRevoked(id string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.revoked[id]
}

func (k *Keys) parseRevoked(data []byte) error {
	data, err := checkFormat(data)
	for id := range strings.FieldsSeq(string(data)) {
		k.revoked[id] = true
	}
	return err
}

// parseProofs skips a damaged line: the next leader gives that proof again.
func (k *Keys) parseProofs(data []byte) error {
	data, err := checkFormat(data)
	for line := range strings.SplitSeq(string(data), "\n") {
		id, text, _ := strings.Cut(line, " ")
		if proof, err := hex.DecodeString(text); err == nil && len(proof) > 0 {
			k.proofs[id] = proof
		}
	}
	return err
}
