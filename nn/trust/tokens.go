package trust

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

// bearer returns the credential of a token that is in force.
func (n *Node) bearer(text string) (*rpc.Credential, error) {
	token := tokens.Get(n.State, tokenID(text))
	if !n.inForce(token) {
		return nil, errBadBearer
	}
	if n.Restore.MayBeRevoked(token.Issued) {
		return nil, errAwaitingRevocations
	}
	return token, nil
}

// inForce says whether a token or an invitation can be used. It is false for nil.
func (n *Node) inForce(token *rpc.Credential) bool {
	return n.Now().UnixNano() < token.GetExpires() && (token.Issuer == "" || revoked.Get(n.State, token.Issuer) == nil)
}

// IssueToken returns a new bearer token. The registry keeps only a hash of its text.
func (s Service) IssueToken(ctx context.Context, request *rpc.InviteRequest) (*rpc.Token, error) {
	identity := transport.Peer(ctx)
	terms, err := tokenTerms(identity, request.Terms)
	if err != nil {
		return nil, err
	}
	lifetime := time.Duration(request.Lifetime)
	if lifetime <= 0 || lifetime > maxTokenLifetime {
		return nil, rpc.Errorf(rpc.Code_INVALID, "a token lasts for at most a year, not for %v", lifetime)
	}
	l, err := s.gate.AnyRole(ctx)
	if err != nil {
		return nil, err
	}
	if request.Terms != nil {
		if err := l.checkSubdir(terms); err != nil {
			return nil, err
		}
	}
	l.term.RegistryMu.Lock()
	defer l.term.RegistryMu.Unlock()
	held := 0
	for _, other := range tokens.All(l.State) {
		if other.Uid == terms.Uid && l.inForce(other) {
			held++
		}
	}
	if held >= maxTokens {
		return nil, rpc.Errorf(rpc.Code_QUOTA, "%s has %d tokens in force: reuse or revoke some", terms.Name, held)
	}
	text, now := rand.Text(), l.Now()
	expires := now.Add(lifetime)
	terms.Id, terms.Issuer, terms.Issued, terms.Expires = tokenID(text), identity.Credential, now.UnixNano(), expires.UnixNano()
	return &rpc.Token{Text: text, Credential: terms}, tokens.PutUntil(l.term, terms.Id, terms, expires)
}

// tokenTerms returns the caller's own terms, or those that an admin asks for.
func tokenTerms(identity rpc.Identity, asked *rpc.Credential) (*rpc.Credential, error) {
	if asked == nil {
		role := rpc.RoleUser
		if identity.Has(rpc.RoleAdmin) {
			role = rpc.RoleAdmin
		}
		own := &rpc.Credential{Role: string(role), Name: identity.Name, Uid: identity.UID, Gid: identity.GID, Groups: identity.Groups}
		own.Subdir = identity.Terms.GetSubdir()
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

// DescribeToken says who a token stands for.
func (s Service) DescribeToken(ctx context.Context, token *rpc.Token) (*rpc.Token, error) {
	l, err := s.gate.evenConfined(ctx)
	if err != nil {
		return nil, err
	}
	bearer, err := l.bearer(token.Text)
	return &rpc.Token{Credential: bearer}, err
}

// ListTokens lists the tokens in force that the caller owns.
func (s Service) ListTokens(ctx context.Context, _ *rpc.Empty) (*rpc.Credentials, error) {
	identity := transport.Peer(ctx)
	l, err := s.gate.evenConfined(ctx)
	if err != nil {
		return nil, err
	}
	hidden := func(token *rpc.Credential) bool { return !l.inForce(token) || !ownsToken(identity, token) }
	return &rpc.Credentials{Tokens: slices.DeleteFunc(tokens.All(l.State), hidden)}, nil
}

// ownsToken says whether an identity may list a token, and revoke it without knowing its text.
func ownsToken(identity rpc.Identity, token *rpc.Credential) bool {
	return identity.Has(rpc.RoleAdmin) || identity.Role == rpc.RoleUser && token.Role == string(rpc.RoleUser) && token.Uid == identity.UID &&
		rpc.IsUnder(string(token.Subdir), identity.Subdir())
}

// RevokeToken revokes a token by its text or, for its owner, by its id.
func (s Service) RevokeToken(ctx context.Context, token *rpc.Token) (*rpc.Empty, error) {
	identity := transport.Peer(ctx)
	l, err := s.gate.evenConfined(ctx)
	if err != nil {
		return nil, err
	}
	l.term.RegistryMu.Lock()
	defer l.term.RegistryMu.Unlock()
	id := cmp.Or(token.Credential.GetId(), tokenID(token.Text))
	held := tokens.Get(l.State, id)
	if held == nil || id != tokenID(token.Text) && !ownsToken(identity, held) {
		return nil, errBadBearer
	}
	if l.Restore.Unaccepted() && held.Issued <= l.Restore.Latest().Time {
		return nil, l.check.RefuseIfProvisional() // newer namenodes would still take it
	}
	return &rpc.Empty{}, l.revokeToken(held)
}
