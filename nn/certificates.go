package nn

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"dfs/internal/pki"
	"dfs/rpc"
)

// The authority is in the registry, so every namenode, image and backup has it.
const authorityKey = "authority"

func (s *server) openKeys() (err error) {
	if s.config.KeysDir == "" {
		return nil
	}
	if s.keys = s.config.Keys; s.keys == nil {
		if s.keys, err = pki.Prepare(s.config.KeysDir); err != nil {
			return err
		}
	}
	s.keys.AdmitInvitees(func(key string) bool { return s.invitation(key) != nil })
	return nil
}

func (s *server) authority() (*pki.Authority, error) {
	encoded, ok := s.state.record(clusterTable, authorityKey)
	if !ok {
		return nil, rpc.Errorf(rpc.Code_UNSUPPORTED, "this cluster serves one machine, and has no certificates: dfs init starts one that others can join")
	}
	return pki.ParseAuthority(encoded)
}

// establishTrust gives a new cluster its authority, and a new or restored leader its certificate.
func (t *term) establishTrust() error {
	if t.keys == nil {
		return nil
	}
	if _, exists := t.state.record(clusterTable, authorityKey); !exists {
		encoded, err := pki.NewAuthority(t.state.cluster(), time.Now())
		if err != nil {
			return err
		}
		if err := t.putRecord(&rpc.PutRecord{Table: clusterTable, Key: authorityKey, Value: encoded}); err != nil {
			return err
		}
	}
	held := t.keys.Credential()
	if held == nil || held.CheckpointNode || credentials.get(t.server, held.Id) == nil {
		own := &rpc.Credential{Role: string(rpc.RoleNamenode), Name: t.config.Name, Hosts: pki.Hosts(t.endpoint.Address)}
		if err := t.enter(own); err != nil {
			return err
		}
		if err := t.certifyItself(own); err != nil {
			return err
		}
	}
	return t.revokeFormerNamenodes()
}

func isNode(credential *rpc.Credential) bool {
	return credential.Role == string(rpc.RoleNamenode) || credential.Role == string(rpc.RoleDatanode)
}

// namesake returns the credential in force for the node of that role and name.
func (s *server) namesake(credential *rpc.Credential) *rpc.Credential {
	for _, other := range credentials.all(s) {
		if isNode(other) && other.Role == credential.Role && other.Name == credential.Name {
			return other
		}
	}
	return nil
}

// enter gives a credential its id and logs it, in place of a node's older one.
func (t *term) enter(credential *rpc.Credential) error {
	if older := t.namesake(credential); older != nil {
		if err := t.revoke(older); err != nil {
			return err
		}
	}
	credential.Id, credential.Issued, credential.Expires = hex.EncodeToString(randomBytes(8)), time.Now().UnixNano(), 0
	return credentials.put(t, credential.Id, credential)
}

// adopt logs a certificate that was issued after the backup that this log was
// restored from, so that it can be listed, renewed and revoked.
func (t *term) adopt(identity rpc.Identity) error {
	known := func() bool {
		return credentials.get(t.server, identity.Credential) != nil || revoked.get(t.server, identity.Credential) != nil
	}
	if identity.Terms == nil || identity.Role == rpc.RoleNamenode || known() {
		return nil
	}
	t.registry.Lock()
	defer t.registry.Unlock()
	if known() {
		return nil
	}
	return credentials.put(t, identity.Credential, identity.Terms)
}

func (t *term) revoke(credential *rpc.Credential) error {
	credential.Revoked = true
	if err := revoked.put(t, credential.Id, credential); err != nil {
		return err
	}
	return credentials.remove(t, credential.Id)
}

// revokeFormerNamenodes revokes the certificates of namenodes that are no longer members.
func (t *term) revokeFormerNamenodes() error {
	members := t.log.Members()
	for _, credential := range credentials.all(t.server) {
		isHolder := func(member *rpc.NamenodeStatus) bool { return member.Name == credential.Name }
		if credential.Role == string(rpc.RoleNamenode) && !slices.ContainsFunc(members, isHolder) {
			if err := t.revoke(credential); err != nil {
				return err
			}
		}
	}
	return nil
}

// revocations is what follows from the table of revoked credentials.
type revocations struct {
	revoked   []string
	datanodes int // how many of them
}

func (s *server) loadRevoked() {
	loaded := new(revocations)
	for _, credential := range revoked.all(s) {
		loaded.revoked = append(loaded.revoked, credential.Id)
		if credential.Role == string(rpc.RoleDatanode) {
			loaded.datanodes++
		}
	}
	s.trust.Store(loaded)
	if s.keys != nil {
		s.noteFailure("saving the list of revoked certificates", s.keys.Revoke(loaded.revoked))
	}
	s.news.raise()
}

// blockSecret signs block tokens. Datanodes get it, not the cluster's own secret,
// and it changes whenever one of them is revoked.
func (s *server) blockSecret() rpc.Secret {
	mac := hmac.New(sha256.New, s.state.secret())
	fmt.Fprintf(mac, "block tokens %d", s.trust.Load().datanodes)
	return mac.Sum(nil)
}
