package trust

import (
	"context"

	"dfs/nn/leader"
	"dfs/nn/restore"
	"dfs/rpc"
	"dfs/rpc/transport"
)

var errAwaitingRevocations = rpc.Errorf(rpc.Code_UNAVAILABLE,
	"this namenode was restored, and until a datanode tells it what has been revoked it serves only the admin on its own machine")

// requireClient refuses an identity that may not use files.
func requireClient(identity rpc.Identity) error {
	if identity.Has(rpc.RoleMount, rpc.RoleAdmin) {
		return nil
	}
	return identity.Require(rpc.RoleUser)
}

// RequireMember refuses whoever has not yet joined the cluster.
func RequireMember(identity rpc.Identity) error {
	if identity.Has(rpc.RoleNamenode, rpc.RoleDatanode) {
		return nil
	}
	return requireClient(identity)
}

// refuseAfterRestore refuses those whom a restored leader must not serve.
func (l *Leader) refuseAfterRestore(identity rpc.Identity) error {
	switch {
	case l.check.Superseded():
		return restore.ErrSuperseded
	case identity.Terms == nil || identity.Has(rpc.RoleNamenode, rpc.RoleDatanode):
		return nil
	case l.Restore.MayBeRevoked(identity.Terms.Issued) && identity.Credential != l.Restore.Latest().Admin:
		return errAwaitingRevocations
	}
	return nil
}

// Admit decides whether the leader serves a member's stream of requests.
func (l *Leader) Admit(identity rpc.Identity) error {
	if err := l.refuseAfterRestore(identity); err != nil {
		return err
	}
	return l.RecordIfUnknown(identity)
}

// Gate admits the gRPC calls that only the leader answers. The function returns what a service
// uses of the current term, and that term's Leader. The Leader is nil unless this namenode leads.
type Gate[T any] func() (T, *Leader)

func (g Gate[T]) confirm(ctx context.Context) (T, *Leader, error) {
	term, l := g()
	if l == nil {
		return term, nil, leader.ErrNotLeader
	}
	if err := l.refuseAfterRestore(transport.Peer(ctx)); err != nil {
		return term, nil, err
	}
	return term, l, l.term.Barrier(ctx)
}

// AnyRole returns the term, once its state is known to be the newest. The caller must check the peer's role.
func (g Gate[T]) AnyRole(ctx context.Context) (T, error) {
	term, _, err := g.confirm(ctx)
	return term, err
}

// Member is AnyRole for a call that tells of the whole cluster. Any member may make it that is not confined.
func (g Gate[T]) Member(ctx context.Context) (T, error) {
	term, err := g.evenConfined(ctx)
	if peer := transport.Peer(ctx); err == nil && peer.Subdir() != "" {
		err = errConfined(peer, "cannot see the rest of the cluster: dfs fs -df and dfs fsck describe that tree")
	}
	return term, err
}

// evenConfined is AnyRole for a call that any member of the cluster may make.
func (g Gate[T]) evenConfined(ctx context.Context) (term T, err error) {
	if err := RequireMember(transport.Peer(ctx)); err != nil {
		return term, err
	}
	return g.AnyRole(ctx)
}

// Admin is AnyRole for a call that only admins may make.
func (g Gate[T]) Admin(ctx context.Context) (term T, err error) {
	if err := transport.Peer(ctx).Require(rpc.RoleAdmin); err != nil {
		return term, err
	}
	return g.AnyRole(ctx)
}

// Administer runs an admin's action under RegistryMu.
func (g Gate[T]) Administer(ctx context.Context, action func(T) error) (*rpc.Empty, error) {
	if err := transport.Peer(ctx).Require(rpc.RoleAdmin); err != nil {
		return nil, err
	}
	term, l, err := g.confirm(ctx)
	if err != nil {
		return nil, err
	}
	l.term.RegistryMu.Lock()
	defer l.term.RegistryMu.Unlock()
	return &rpc.Empty{}, action(term)
}

// Service serves rpc.Trust. Each of its methods stands in the file of its topic.
type Service struct {
	rpc.UnimplementedTrustServer
	node *Node
	gate Gate[*Leader]
}

// NewService takes a function that returns the current term's Leader, or nil.
func NewService(node *Node, leading func() *Leader) Service {
	return Service{node: node, gate: func() (*Leader, *Leader) {
		l := leading()
		return l, l
	}}
}
