package trust

import (
	"dfs/internal/pki"
	"dfs/rpc"
)

const (
	nobody = 65534
	// maxGroups is Linux's NGROUPS_MAX.
	maxGroups = 65536
)

// Authenticate replaces the caller that a request states with the one that it has proved.
// A request that only cleans up is never refused: without a valid credential, it acts for nobody.
func (n *Node) Authenticate(identity rpc.Identity, request *rpc.Request) (err error) {
	request.Caller, err = n.Caller(identity, request.Caller)
	if err == nil || !request.Is(rpc.Tidies) && !onlyReleases(request.GetCommit()) {
		return err
	}
	request.Caller = &rpc.Caller{Uid: nobody, Gid: nobody, Subdir: identity.Terms.GetSubdir()}
	return nil
}

// onlyReleases says that a commit changes nothing of its file.
func onlyReleases(commit *rpc.Commit) bool {
	return commit != nil && len(commit.Splices) == 0 && commit.Change == nil && commit.Size == nil
}

// Caller returns who a request acts for. Identity is the peer of the connection, and stated is
// what the request says, which may be nil. A node can act only for the bearer of a token.
func (n *Node) Caller(identity rpc.Identity, stated *rpc.Caller) (*rpc.Caller, error) {
	if stated == nil || stated.Token == nil {
		caller := limitToIdentity(identity, stated)
		caller.Subdir = identity.Terms.GetSubdir()
		return caller, requireClient(identity)
	}
	bearer, err := n.bearer(*stated.Token)
	if err != nil {
		return nil, err
	}
	if !rpc.IsUnder(string(bearer.Subdir), identity.Subdir()) {
		return nil, errConfined(identity, "cannot use a token that is not")
	}
	caller := ownCaller(pki.IdentityOf(bearer), stated.Process)
	caller.Subdir = bearer.Subdir
	return caller, nil
}

// ownCaller returns the holder of a certificate or a token, acting for itself.
func ownCaller(identity rpc.Identity, process uint64) *rpc.Caller {
	return &rpc.Caller{
		Uid: identity.UID, Gid: identity.GID, Groups: identity.Groups, Name: identity.Name,
		Process: process, Admin: identity.Has(rpc.RoleAdmin),
	}
}

// limitToIdentity returns as much of a stated caller as the identity is trusted to state.
// Only a mount or an admin may act for another user.
func limitToIdentity(identity rpc.Identity, stated *rpc.Caller) *rpc.Caller {
	admin := identity.Has(rpc.RoleAdmin)
	if !identity.Has(rpc.RoleMount, rpc.RoleAdmin) || stated == nil && admin {
		return ownCaller(identity, stated.GetProcess())
	}
	if stated == nil {
		stated = &rpc.Caller{Name: "root"}
	}
	stated.Groups = stated.Groups[:min(len(stated.Groups), maxGroups)]
	stated.Admin = admin && (stated.Admin || identity.Role == rpc.RoleOwner && stated.Uid == identity.UID)
	if identity.SquashRoot {
		squashRoot(stated)
	}
	return stated
}

// squashRoot takes root's powers from a mount. The mount's kernel still grants
// them, so the namenode must repeat the kernel's checks.
func squashRoot(caller *rpc.Caller) {
	caller.Checked = false
	if caller.Uid == 0 {
		caller.Uid, caller.Name = nobody, "nobody"
	}
	if caller.Gid == 0 {
		caller.Gid = nobody
	}
	for i, group := range caller.Groups {
		if group == 0 {
			caller.Groups[i] = nobody
		}
	}
}
