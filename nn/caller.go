package nn

import (
	"strings"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

const (
	nobody = 65534
	// maxGroups is Linux's NGROUPS_MAX.
	maxGroups = 65536
)

// requireClient refuses an identity that may not use files.
func requireClient(identity rpc.Identity) error {
	if identity.Has(rpc.RoleMount, rpc.RoleAdmin) {
		return nil
	}
	return identity.Require(rpc.RoleUser)
}

// requireMember refuses whoever has not yet joined the cluster.
func requireMember(identity rpc.Identity) error {
	if identity.Has(rpc.RoleNamenode, rpc.RoleDatanode) {
		return nil
	}
	return requireClient(identity)
}

// authenticate replaces the caller that a request claims with the one that it has proved.
func (s *server) authenticate(identity rpc.Identity, request *rpc.Request) (err error) {
	if request.Caller, err = s.callerOf(identity, request.Caller); err == nil {
		return nil
	}
	if !request.Is(rpc.Tidies) && !onlyReleases(request.GetCommit()) {
		return err
	}
	request.Caller = &rpc.Caller{Uid: nobody, Gid: nobody}
	return nil
}

// onlyReleases says that a commit changes nothing of its file.
func onlyReleases(commit *rpc.Commit) bool {
	return commit != nil && len(commit.Splices) == 0 && commit.Change == nil && commit.Size == nil
}

// callerOf returns who a request acts for. A node can act only for the bearer of a token.
func (s *server) callerOf(identity rpc.Identity, claim *rpc.Caller) (*rpc.Caller, error) {
	if claim == nil || claim.Token == nil {
		return vet(identity, claim), requireClient(identity)
	}
	bearer, err := s.bearer(*claim.Token)
	if err != nil {
		return nil, err
	}
	return &rpc.Caller{
		Uid: bearer.Uid, Gid: bearer.Gid, Groups: bearer.Groups, Name: bearer.Name,
		Process: claim.Process, Admin: bearer.Role == string(rpc.RoleAdmin),
	}, nil
}

// vet returns what a request claims, as far as the credential behind it is trusted to say.
func vet(identity rpc.Identity, claim *rpc.Caller) *rpc.Caller {
	admin := identity.Has(rpc.RoleAdmin)
	if !identity.Has(rpc.RoleMount, rpc.RoleAdmin) || claim == nil && admin {
		return &rpc.Caller{
			Uid: identity.UID, Gid: identity.GID, Groups: identity.Groups, Name: identity.Name,
			Process: claim.GetProcess(), Admin: admin,
		}
	}
	if claim == nil {
		claim = &rpc.Caller{Name: "root"}
	}
	claim.Groups = claim.Groups[:min(len(claim.Groups), maxGroups)]
	claim.Admin = admin && (claim.Admin || identity.Role == rpc.RoleOwner && claim.Uid == identity.UID)
	if identity.SquashRoot {
		squashRoot(claim)
	}
	return claim
}

// squashRoot takes root's powers from a mount. Its kernel still grants them, so
// its checks count for nothing.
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

// checkChange refuses what the namespace cannot judge, before it is logged.
func (t *term) checkChange(mode rpc.SafeMode, request *rpc.Request) *rpc.Error {
	if size := proto.Size(request); size > rpc.MaxRequest+rpc.MaxRequest/2 { // with room for the caller
		return rpc.Errorf(rpc.Code_TOO_BIG, "a request of %d bytes is over the limit of %d", size, rpc.MaxRequest)
	}
	if refusal := t.state.level().Check(request); refusal != nil {
		return refusal
	}
	if set := request.GetSetXattr(); string(set.GetName()) == rpc.CodingXattr {
		if coding, _ := rpc.ParseCoding(strings.TrimSpace(string(set.Value))); coding != nil {
			if err := t.keeper.CheckCoding(coding); err != nil {
				return rpc.AsError(err)
			}
		}
	}
	return t.refusal(mode, request)
}
