package trust

import (
	"cmp"
	"context"
	"slices"
	"time"

	"dfs/internal/pki"
	"dfs/rpc"
	"dfs/rpc/transport"
)

const maxInvitationLifetime = 30 * 24 * time.Hour

// invitation returns the terms of an invitation that can still be used, or nil.
func (n *Node) invitation(key string) *rpc.Credential {
	if terms := invitations.Get(n.State, key); n.inForce(terms) && !n.Restore.Unaccepted() {
		return terms
	}
	return nil
}

// unusedInvitations returns the terms of the invitations that can still be used, each with its id.
func (n *Node) unusedInvitations() (unused []*rpc.Credential) {
	for _, key := range invitations.Keys(n.State) {
		if terms := n.invitation(key); terms != nil {
			terms.Id = pki.InvitationID(key)
			unused = append(unused, terms)
		}
	}
	return unused
}

// revokeInvitation removes the invitation that has an id. It fails with NOT_FOUND if there is none.
func (l *Leader) revokeInvitation(id string) error {
	for _, key := range invitations.Keys(l.State) {
		if pki.InvitationID(key) == id {
			return invitations.Remove(l.term, key)
		}
	}
	return rpc.Errorf(rpc.Code_NOT_FOUND, "there is no certificate, token or invitation %q", id)
}

// mustBeFreeName refuses a name that an invitee has chosen, if another holder has it or is invited under it.
// Admins and users share their names, because the audit log and the trash tell people apart by them.
func (l *Leader) mustBeFreeName(terms *rpc.Credential) error {
	for _, other := range slices.Concat(credentials.All(l.State), l.unusedInvitations()) {
		rivals := other.Role == terms.Role || terms.Role == string(rpc.RoleAdmin) && other.Role == string(rpc.RoleUser)
		if rivals && other.Name == terms.Name && (isNode(other) || !l.hasExpired(other)) {
			return rpc.Errorf(rpc.Code_EXISTS,
				"there is a %s named %s already: join under another name with --name, or replace it with an invitation that names it", other.Role, other.Name)
		}
	}
	return nil
}

// ListNamenodes says where the namenodes are, as far as this one knows.
func (s Service) ListNamenodes(context.Context, *rpc.Empty) (*rpc.NamenodeList, error) {
	list := new(rpc.NamenodeList)
	for _, member := range s.node.Namenodes() {
		list.Namenodes = append(list.Namenodes, &rpc.NamenodeList_Namenode{
			Name: member.Name, Address: member.Endpoint.GetAddress(), Http: member.Http, CheckpointNode: member.CheckpointNode,
		})
		if member.Name == s.node.Name {
			list.Http = member.Http
		}
	}
	return list, nil
}

// DropInvitations removes every unused invitation. The caller holds RegistryMu.
func (l *Leader) DropInvitations() error {
	for _, key := range invitations.Keys(l.State) {
		if err := invitations.RemoveIfPresent(l.term, key); err != nil {
			return err
		}
	}
	return nil
}

// Invite returns an invitation with which one machine or person can join.
func (s Service) Invite(ctx context.Context, request *rpc.InviteRequest) (invitation *rpc.Invitation, err error) {
	_, err = s.gate.Administer(ctx, func(l *Leader) error {
		if err := l.check.RefuseIfProvisional(); err != nil {
			return err
		}
		terms, lifetime := request.GetTerms(), time.Duration(request.Lifetime)
		if lifetime <= 0 || lifetime > maxInvitationLifetime {
			return rpc.Errorf(rpc.Code_INVALID, "an invitation lasts for at most 30 days, not for %v", lifetime)
		}
		if err := cmp.Or(pki.CheckTerms(terms), l.checkSubdir(terms)); err != nil {
			return err
		}
		authority, err := l.authority()
		if err != nil {
			return err
		}
		var key string
		invitation, key = authority.Invite(terms)
		for _, member := range l.Namenodes() {
			invitation.Addresses = append(invitation.Addresses, member.Endpoint.GetAddress())
		}
		expires := l.Now().Add(lifetime)
		terms.Issuer, terms.Issued, terms.Expires = transport.Peer(ctx).Credential, l.Now().UnixNano(), expires.UnixNano()
		return invitations.PutUntil(l.term, key, terms, expires)
	})
	return invitation, err
}

// Join uses up the caller's invitation, and returns a certificate.
func (s Service) Join(ctx context.Context, request *rpc.JoinRequest) (*rpc.Admission, error) {
	l, err := s.gate.AnyRole(ctx)
	if err != nil {
		return nil, err
	}
	l.term.RegistryMu.Lock()
	defer l.term.RegistryMu.Unlock()
	if err := l.check.RefuseIfProvisional(); err != nil {
		return nil, err
	}
	identity := transport.Peer(ctx)
	credential, err := l.termsFor(identity, request)
	if err != nil {
		return nil, err
	}
	if err := l.checkDisks(credential.Name, request.DisksIdentity); err != nil {
		return nil, err
	}
	// A trial run, so that a bad request does not use up the invitation.
	if _, err := l.certify(credential, request.PublicKey); err != nil {
		return nil, err
	}
	if credential.Role == string(rpc.RoleNamenode) {
		member := &rpc.Member{Name: credential.Name, Endpoint: request.Endpoint, CheckpointNode: credential.CheckpointNode}
		if err := l.addNamenode(ctx, member); err != nil {
			return nil, err
		}
	}
	if err := invitations.Remove(l.term, identity.Credential); err != nil {
		return nil, err
	}
	if err := l.addCredential(credential); err != nil {
		return nil, err
	}
	return l.issue(credential, request.PublicKey, identity)
}

// termsFor returns the credential that an invitee gets for its request to join.
func (l *Leader) termsFor(identity rpc.Identity, request *rpc.JoinRequest) (*rpc.Credential, error) {
	if err := identity.Require(rpc.RoleInvitee); err != nil {
		return nil, err
	}
	terms := l.invitation(identity.Credential)
	if terms == nil {
		return nil, pki.ErrSpentInvitation
	}
	replaces := terms.Name != ""
	terms.Name, terms.Hosts, terms.Issuer = cmp.Or(terms.Name, request.Name), nil, ""
	terms.Id = pki.InvitationID(identity.Credential)
	if isNode(terms) {
		terms.Hosts = request.Hosts
	}
	if !replaces && terms.Name != "" {
		if err := l.mustBeFreeName(terms); err != nil {
			return nil, err
		}
	}
	if terms.Role == string(rpc.RoleNamenode) {
		if request.Endpoint.GetAddress() == "" {
			return nil, rpc.Errorf(rpc.Code_INVALID, "a namenode needs an address")
		}
		if terms.Name == l.Name {
			return nil, rpc.Errorf(rpc.Code_BUSY, "namenode %s is the leader: stop it before replacing it", terms.Name)
		}
	}
	return terms, nil
}

// addNamenode adds a member to the edit log. It first removes one of the same name, because the new
// namenode has none of the old one's log or votes.
func (l *Leader) addNamenode(ctx context.Context, member *rpc.Member) error {
	defer l.Changed.Raise()
	for _, other := range l.Namenodes() {
		if other.Name != member.Name && other.Endpoint.GetAddress() == member.Endpoint.Address {
			return rpc.Errorf(rpc.Code_EXISTS, "namenode %s has the address %s: remove it first, with dfs admin remove-namenode", other.Name, member.Endpoint.Address)
		}
	}
	if err := l.members.RemoveMember(ctx, member.Name); err != nil && rpc.CodeOf(err) != rpc.Code_NOT_FOUND {
		return err
	}
	return l.members.AddMember(ctx, member)
}

// RemoveNamenode removes a member of the edit log, and revokes its certificate. The caller holds RegistryMu.
func (l *Leader) RemoveNamenode(ctx context.Context, name string) error {
	if err := l.members.RemoveMember(ctx, name); err != nil {
		return err
	}
	l.Changed.Raise()
	if name == l.Name {
		return nil // this leader can log nothing more, so the next one revokes its certificate
	}
	return l.revokeFormerNamenodes()
}
