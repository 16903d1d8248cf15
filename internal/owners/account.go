package owners

import (
	"os/user"
	"strconv"
	"strings"

	"dfs/rpc"
)

// NoGroup is the group of a uid that the machine has no account for.
const NoGroup = 65534

// Account describes a user of this machine, with the groups that its user database gives.
// A uid that has no account is named by its number, and has only NoGroup.
func Account(uid uint32) (_ *rpc.Credential, exists bool, _ error) {
	id := strconv.FormatUint(uint64(uid), 10)
	found, err := users.read(id)
	if err != nil {
		return nil, false, err
	}
	if found == nil {
		account, exists := accountFromFiles(uid)
		return account, exists, nil
	}
	listed, err := run("id", "-G", "--", found.name)
	if err != nil {
		return nil, false, errDatabase("id -G", found.name, err)
	}
	var gids []uint32
	for _, number := range append([]string{found.gid}, strings.Fields(listed)...) {
		gid, err := strconv.ParseUint(number, 10, 32)
		if err != nil {
			return nil, false, errDatabase("id -G", found.name, err)
		}
		gids = append(gids, uint32(gid))
	}
	name := strings.ToValidUTF8(found.name, "?") // it is sent as a protobuf string
	return &rpc.Credential{Role: string(rpc.RoleUser), Name: name, Uid: uid, Gid: gids[0], Groups: gids[1:]}, true, nil
}

// accountFromFiles is Account for a machine without getent.
func accountFromFiles(uid uint32) (_ *rpc.Credential, exists bool) {
	gid := uint64(NoGroup)
	found, missing := user.LookupId(strconv.FormatUint(uint64(uid), 10))
	if missing == nil {
		if id, err := strconv.ParseUint(found.Gid, 10, 32); err == nil {
			gid = id
		}
	}
	identity := rpc.LocalUser(uid, uint32(gid))
	return &rpc.Credential{Role: string(identity.Role), Name: identity.Name, Uid: uid, Gid: identity.GID, Groups: identity.Groups}, missing == nil
}
