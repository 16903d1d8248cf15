package nn

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"dfs/internal/pki"
	"dfs/rpc"
	"dfs/rpc/transport"
)

const (
	maxTokenLifetime = 366 * 24 * time.Hour
	// maxTokens bounds the tokens that are in force for one user.
	maxTokens = 1000
)

var errBadBearer = rpc.Errorf(rpc.Code_UNAUTHENTICATED, "the token is unknown, expired or revoked: get one with dfs token")

func tokenID(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// bearer returns who a token stands for.
func (s *server) bearer(text string) (*rpc.Credential, error) {
	token := tokens.get(s, tokenID(text))
	if !s.inForce(token) {
		return nil, errBadBearer
	}
	if s.mayBeRevoked(token.Issued) {
		return nil, errAwaitingRevocations
	}
	return token, nil
}

// inForce says whether a token or an invitation can be used. It is false for nil.
func (s *server) inForce(token *rpc.Credential) bool {
	return s.clock.Now().UnixNano() < token.GetExpires() && (token.Issuer == "" || revoked.get(s, token.Issuer) == nil)
}

func (s trustService) IssueToken(ctx context.Context, request *rpc.InviteRequest) (*rpc.Token, error) {
	identity := transport.Peer(ctx)
	terms, err := tokenTerms(identity, request.Terms)
	if err != nil {
		return nil, err
	}
	lifetime := time.Duration(request.Lifetime)
	if lifetime <= 0 || lifetime > maxTokenLifetime {
		return nil, rpc.Errorf(rpc.Code_INVALID, "a token lasts for at most a year, not for %v", lifetime)
	}
	t, err := s.confirmLead(ctx)
	if err != nil {
		return nil, err
	}
	t.registry.Lock()
	defer t.registry.Unlock()
	held := 0
	for _, other := range tokens.all(s.server) {
		if other.Uid == terms.Uid && s.inForce(other) {
			held++
		}
	}
	if held >= maxTokens {
		return nil, rpc.Errorf(rpc.Code_QUOTA, "%s has %d tokens in force: reuse or revoke some", terms.Name, held)
	}
	text, now := rand.Text(), s.clock.Now()
	expires := now.Add(lifetime)
	terms.Id, terms.Issuer, terms.Issued, terms.Expires = tokenID(text), identity.Credential, now.UnixNano(), expires.UnixNano()
	return &rpc.Token{Text: text, Credential: terms}, tokens.putUntil(t, terms.Id, terms, expires)
}

// tokenTerms returns the caller's own terms, or those that an admin asks for.
func tokenTerms(identity rpc.Identity, asked *rpc.Credential) (*rpc.Credential, error) {
	if asked == nil {
		role := rpc.RoleUser
		if identity.Has(rpc.RoleAdmin) {
			role = rpc.RoleAdmin
		}
		own := &rpc.Credential{Role: string(role), Name: identity.Name, Uid: identity.UID, Gid: identity.GID, Groups: identity.Groups}
		return own, identity.Require(role)
	}
	if err := identity.Require(rpc.RoleAdmin); err != nil {
		return nil, err
	}
	if role := rpc.Role(asked.Role); role != rpc.RoleUser && role != rpc.RoleAdmin {
		return nil, rpc.Errorf(rpc.Code_INVALID, "a token is for a user or an admin, not for a %q", role)
	}
	return asked, pki.CheckTerms(asked)
}

func (s trustService) DescribeToken(ctx context.Context, token *rpc.Token) (*rpc.Token, error) {
	if _, err := s.confirmLeadForMember(ctx); err != nil {
		return nil, err
	}
	bearer, err := s.bearer(token.Text)
	return &rpc.Token{Credential: bearer}, err
}

func (s trustService) ListTokens(ctx context.Context, _ *rpc.Empty) (*rpc.Credentials, error) {
	identity := transport.Peer(ctx)
	if _, err := s.confirmLeadForMember(ctx); err != nil {
		return nil, err
	}
	hidden := func(token *rpc.Credential) bool { return !s.inForce(token) || !answersFor(identity, token) }
	return &rpc.Credentials{Tokens: slices.DeleteFunc(tokens.all(s.server), hidden)}, nil
}

// answersFor says who may list a token, and revoke it without knowing its text.
func answersFor(identity rpc.Identity, token *rpc.Credential) bool {
	return identity.Has(rpc.RoleAdmin) || identity.Role == rpc.RoleUser && token.Role == string(rpc.RoleUser) && token.Uid == identity.UID
}

func (s trustService) RevokeToken(ctx context.Context, token *rpc.Token) (*rpc.Empty, error) {
	identity := transport.Peer(ctx)
	t, err := s.confirmLeadForMember(ctx)
	if err != nil {
		return nil, err
	}
	t.registry.Lock()
	defer t.registry.Unlock()
	id := cmp.Or(token.Credential.GetId(), tokenID(token.Text))
	held := tokens.get(s.server, id)
	if held == nil || id != tokenID(token.Text) && !answersFor(identity, held) {
		return nil, errBadBearer
	}
	if t.unaccepted() && held.Issued <= t.trust.Load().restore.Time {
		return nil, t.refuseIfProvisional() // newer namenodes would still take it
	}
	return &rpc.Empty{}, t.revokeToken(held)
}
