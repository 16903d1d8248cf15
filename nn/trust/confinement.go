package trust

import (
	"path"
	"strings"

	"dfs/rpc"
)

// confinementLevel is the first feature level at which every node enforces Credential.subdir.
const confinementLevel rpc.Level = 2

func errConfined(identity rpc.Identity, consequence string) error {
	return rpc.Errorf(rpc.Code_ACCESS_DENIED, "this certificate is confined to %q, and %s", identity.Subdir(), consequence)
}

// checkSubdir checks that confined terms name a directory. The namespace follows no symbolic
// link on the way to a caller's tree, so a path that has one would give access to nothing.
func (n *Node) checkSubdir(terms *rpc.Credential) error {
	subdir := string(terms.GetSubdir())
	if subdir == "" {
		return nil
	}
	if n.State.Level() < confinementLevel {
		return rpc.Errorf(rpc.Code_UNSUPPORTED, "--subdir needs feature level %d: dfs status says what to upgrade", confinementLevel)
	}
	get := &rpc.GetXattr{Ref: &rpc.Ref{Path: []byte(subdir + "/")}, Name: []byte(rpc.DirectoriesXattr)}
	reply := n.State.Query(&rpc.Request{Caller: &rpc.Caller{Admin: true}, Op: &rpc.Request_GetXattr{GetXattr: get}})
	switch found := strings.TrimSuffix(string(reply.Value), "\x00"); {
	case reply.Error.GetCode() == rpc.Code_NOT_FOUND:
		return rpc.Errorf(rpc.Code_NOT_FOUND, "the cluster has no directory %q: check the path, or make it with dfs fs -mkdir -p", subdir)
	case reply.Error.GetCode() == rpc.Code_NOT_DIRECTORY:
		return rpc.Errorf(rpc.Code_NOT_DIRECTORY, "%q is not a directory: give one, such as %q", subdir, path.Dir(subdir))
	case reply.Error != nil:
		return reply.Error
	case found != subdir:
		return rpc.Errorf(rpc.Code_INVALID, "%q leads through a symbolic link: give the directory's own path, %q", subdir, found)
	}
	return nil
}
