package nn

import (
	"encoding/hex"
	"slices"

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
		encoded, err := pki.NewAuthority(t.state.cluster(), t.clock.Now())
		if err != nil {
			return err
		}
		if err := t.putRecord(&rpc.PutRecord{Table: clusterTable, Key: authorityKey, Value: encoded}); err != nil {
			return err
		}
	}
	if err := t.certifyLeader(); err != nil {
		return err
	}
	if t.unaccepted() {
		return t.relearn(&rpc.Revocations{Certificates: t.keys.Revoked()}, true)
	}
	return t.revokeFormerNamenodes()
}

// certifyLeader sees that the leader's certificate is in force, and is a voter's. Until a restore
// is accepted, the folder keeps the certificate that it has, which the newer log knows.
func (t *term) certifyLeader() error {
	held := t.keys.Credential()
	usable := held != nil && !t.keys.IsRevoked(held.Id)
	listed := usable && credentials.get(t.server, held.Id) != nil
	switch {
	case listed && (!held.CheckpointNode || t.unaccepted()):
		return nil
	case usable && t.unaccepted():
		return credentials.put(t, held.Id, held)
	}
	own := &rpc.Credential{Role: string(rpc.RoleNamenode), Name: t.config.Name, Hosts: pki.Hosts(t.endpoint.Address)}
	var err error
	if listed { // under the same id, so that its connections stay open
		own.Id, own.Issued = held.Id, held.Issued
		err = credentials.put(t, own.Id, own)
	} else {
		err = t.enter(own)
	}
	if err != nil {
		return err
	}
	return t.certifyItself(own)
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
// A restored namenode's older one is revoked only when the restore is accepted.
func (t *term) enter(credential *rpc.Credential) error {
	if older := t.namesake(credential); older != nil && !t.unaccepted() {
		if err := t.revoke(older); err != nil {
			return err
		}
	}
	credential.Id, credential.Issued, credential.Expires = hex.EncodeToString(randomBytes(8)), t.clock.Now().UnixNano(), 0
	return credentials.put(t, credential.Id, credential)
}

// admit decides whether a leader serves a caller's stream.
func (t *term) admit(identity rpc.Identity) error {
	if err := t.checkCaller(identity); err != nil {
		return err
	}
	return t.adopt(identity)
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
	if err := credentials.put(t, identity.Credential, identity.Terms); err != nil {
		return err
	}
	return t.weighClaims(identity.Credential)
}

func (t *term) revoke(credential *rpc.Credential) error {
	credential.Revoked = true
	if err := revoked.put(t, credential.Id, credential); err != nil {
		return err
	}
	return credentials.remove(t, credential.Id)
}

// revokeFormerNamenodes revokes the certificates of namenodes that are no longer members,
// and any other that has the leader's name.
func (t *term) revokeFormerNamenodes() error {
	if t.keys == nil || t.unaccepted() {
		return nil
	}
	members := t.log.Members()
	for _, credential := range credentials.all(t.server) {
		isHolder := func(member *rpc.NamenodeStatus) bool { return member.Name == credential.Name }
		replaced := credential.Name == t.config.Name && credential.Id != t.keys.Credential().GetId()
		if credential.Role == string(rpc.RoleNamenode) && (replaced || !slices.ContainsFunc(members, isHolder)) {
			if err := t.revoke(credential); err != nil {
				return err
			}
		}
	}
	return nil
}
