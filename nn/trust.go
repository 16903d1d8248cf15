package nn

import (
	"cmp"
	"context"
	"slices"
	"time"

	"dfs/internal/pki"
	"dfs/rpc"
	"dfs/rpc/transport"
)

// trustService admits machines and people to the cluster.
type trustService struct {
	rpc.UnimplementedTrustServer
	*server
}

const maxInvitationLifetime = 30 * 24 * time.Hour

func (s trustService) Invite(ctx context.Context, request *rpc.InviteRequest) (invitation *rpc.Invitation, err error) {
	_, err = s.administer(ctx, func(t *term) error {
		if err := t.refuseIfProvisional(); err != nil {
			return err
		}
		terms, lifetime := request.GetTerms(), time.Duration(request.Lifetime)
		if lifetime <= 0 || lifetime > maxInvitationLifetime {
			return rpc.Errorf(rpc.Code_INVALID, "an invitation lasts for at most 30 days, not for %v", lifetime)
		}
		if err := pki.CheckTerms(terms); err != nil {
			return err
		}
		authority, err := t.authority()
		if err != nil {
			return err
		}
		var key string
		invitation, key = authority.Invite(terms)
		for _, member := range t.log.Members() {
			invitation.Addresses = append(invitation.Addresses, member.Endpoint.GetAddress())
		}
		expires := t.clock.Now().Add(lifetime)
		terms.Issuer, terms.Expires = transport.Peer(ctx).Credential, expires.UnixNano()
		return invitations.putUntil(t, key, terms, expires)
	})
	return invitation, err
}

// invitation returns the terms of an invitation that can still be used, or nil.
func (s *server) invitation(key string) *rpc.Credential {
	if terms := invitations.get(s, key); s.inForce(terms) && !s.unaccepted() {
		return terms
	}
	return nil
}

func (s trustService) Join(ctx context.Context, request *rpc.JoinRequest) (*rpc.Admission, error) {
	t, err := s.confirmLead(ctx)
	if err != nil {
		return nil, err
	}
	t.registry.Lock()
	defer t.registry.Unlock()
	if err := t.refuseIfProvisional(); err != nil {
		return nil, err
	}
	identity := transport.Peer(ctx)
	credential, err := t.termsFor(identity, request)
	if err != nil {
		return nil, err
	}
	// A trial run, so that a bad request does not use up the invitation.
	if _, err := t.certify(credential, request.PublicKey); err != nil {
		return nil, err
	}
	if credential.Role == string(rpc.RoleNamenode) {
		member := &rpc.Member{Name: credential.Name, Endpoint: request.Endpoint, CheckpointNode: credential.CheckpointNode}
		if err := t.addNamenode(ctx, member); err != nil {
			return nil, err
		}
	}
	if err := invitations.remove(t, identity.Credential); err != nil {
		return nil, err
	}
	if err := t.enter(credential); err != nil {
		return nil, err
	}
	return t.certify(credential, request.PublicKey)
}

// addNamenode makes a new member, even of an old name: it has none of the old one's log or votes.
func (t *term) addNamenode(ctx context.Context, member *rpc.Member) error {
	defer t.news.raise()
	for _, other := range t.log.Members() {
		if other.Name != member.Name && other.Endpoint.GetAddress() == member.Endpoint.Address {
			return rpc.Errorf(rpc.Code_EXISTS, "namenode %s has the address %s: remove it first, with dfs admin remove-namenode", other.Name, member.Endpoint.Address)
		}
	}
	if err := t.log.RemoveMember(ctx, member.Name); err != nil && rpc.CodeOf(err) != rpc.Code_NOT_FOUND {
		return err
	}
	return t.log.AddMember(ctx, member)
}

// termsFor returns the credential that a request to join has earned.
func (t *term) termsFor(identity rpc.Identity, request *rpc.JoinRequest) (*rpc.Credential, error) {
	if err := identity.Require(rpc.RoleInvitee); err != nil {
		return nil, err
	}
	terms := t.invitation(identity.Credential)
	if terms == nil {
		return nil, pki.ErrSpentInvitation
	}
	replaces := terms.Name != ""
	terms.Name, terms.Hosts, terms.Issuer = cmp.Or(terms.Name, request.Name), nil, ""
	if isNode(terms) {
		terms.Hosts = request.Hosts
	}
	if !replaces && t.namesake(terms) != nil {
		return nil, rpc.Errorf(rpc.Code_EXISTS,
			"there is a %s named %s already: join under another name, or replace it with an invitation that names it", terms.Role, terms.Name)
	}
	if terms.Role == string(rpc.RoleNamenode) {
		if request.Endpoint.GetAddress() == "" {
			return nil, rpc.Errorf(rpc.Code_INVALID, "a namenode needs an address")
		}
		if terms.Name == t.config.Name {
			return nil, rpc.Errorf(rpc.Code_BUSY, "namenode %s is the leader: stop it before replacing it", terms.Name)
		}
	}
	return terms, nil
}

func (s trustService) Renew(ctx context.Context, request *rpc.JoinRequest) (*rpc.Admission, error) {
	t, err := s.confirmLead(ctx)
	if err != nil {
		return nil, err
	}
	if err := t.refuseIfProvisional(); err != nil {
		return nil, err
	}
	credential := credentials.get(s.server, transport.Peer(ctx).Credential)
	if credential == nil {
		return nil, rpc.Errorf(rpc.Code_UNAUTHENTICATED, "the cluster has no record of this certificate: join again with a new invitation")
	}
	return s.recertify(credential, request.PublicKey, transport.Peer(ctx).Expires)
}

func (s trustService) ListCredentials(ctx context.Context, _ *rpc.Empty) (*rpc.Credentials, error) {
	list := new(rpc.Credentials)
	_, err := s.administer(ctx, func(*term) error {
		list.Credentials = slices.Concat(credentials.all(s.server), revoked.all(s.server))
		list.Tokens = slices.DeleteFunc(tokens.all(s.server), func(token *rpc.Credential) bool { return !s.inForce(token) })
		return nil
	})
	return list, err
}

func (s trustService) Revoke(ctx context.Context, which *rpc.Credential) (*rpc.Empty, error) {
	return s.administer(ctx, func(t *term) error {
		if t.unaccepted() {
			return t.refuseIfProvisional() // no other node would hear of it
		}
		credential, token := credentials.get(s.server, which.Id), tokens.get(s.server, which.Id)
		switch {
		case credential == nil && revoked.get(s.server, which.Id) != nil:
			return nil
		case token != nil:
			return t.revokeToken(token)
		case credential == nil:
			return rpc.Errorf(rpc.Code_NOT_FOUND, "there is no certificate or token %q", which.Id)
		case credential.Role == string(rpc.RoleNamenode):
			return rpc.Errorf(rpc.Code_INVALID, "%s is a namenode: removing it from the cluster revokes its certificate", credential.Name)
		case credential.Id == transport.Peer(ctx).Credential:
			return rpc.Errorf(rpc.Code_INVALID, "that is your own certificate, which may be the last admin's: have another admin revoke it")
		}
		return t.revoke(credential)
	})
}
