package hdfs

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"os/user"
	"regexp"
	"strconv"
	"strings"
	"time"

	"dfs/internal/owners"
	"dfs/rpc"
)

const (
	// databaseTimeout is how long the user database gets for one answer.
	databaseTimeout = 5 * time.Second
	// noGroup is the group of a uid that the machine has no account for.
	noGroup = 65534
)

// notAName matches what getent would read as a uid, and what cannot be an argument of a program.
var notAName = regexp.MustCompile(`^[[:space:]]*[+-]?[0-9]*$|\x00`)

// UserID is owners.UserID, but it also knows the users of a directory service such as LDAP.
func UserID(name string) (*uint32, error) {
	uid, unknown := owners.UserID(name)
	if unknown == nil || notAName.MatchString(name) {
		return uid, unknown
	}
	found, err := readPasswdEntry(name)
	if err != nil {
		return nil, err
	}
	if found == nil {
		return nil, unknown
	}
	return &found.Uid, nil
}

// LocalUser describes a user of this machine, with the groups that its user database gives.
func LocalUser(uid uint32) (*rpc.Credential, error) {
	found, err := readPasswdEntry(strconv.FormatUint(uint64(uid), 10))
	if err != nil {
		return nil, err
	}
	if found == nil {
		return userFromFiles(uid), nil
	}
	groups, err := askDatabase("id", "-G", "--", found.Name)
	if err == nil {
		found.Groups, err = parseIDs(strings.Fields(groups))
	}
	if err != nil {
		return nil, errDatabase("id -G", found.Name, err)
	}
	found.Name = strings.ToValidUTF8(found.Name, "?") // it is sent as a protobuf string
	return found, nil
}

// readPasswdEntry returns the user with a name or a uid, without supplementary groups.
// It returns nil if there is no such user, or if the machine has no getent.
func readPasswdEntry(key string) (*rpc.Credential, error) {
	const notFound = 2 // getent's exit status
	entry, err := askDatabase("getent", "--", "passwd", key)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == notFound || errors.Is(err, exec.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, errDatabase("getent passwd", key, err)
	}
	fields := strings.Split(entry, ":") // name:password:uid:gid:...
	if len(fields) < 4 {
		return nil, errDatabase("getent passwd", key, errors.New("the entry has too few fields"))
	}
	ids, err := parseIDs(fields[2:4])
	if err != nil {
		return nil, errDatabase("getent passwd", key, err)
	}
	return &rpc.Credential{Role: string(rpc.RoleUser), Name: fields[0], Uid: ids[0], Gid: ids[1]}, nil
}

// askDatabase runs a program that reads the user database through the C library, and returns
// what it prints. Without cgo, os/user reads only /etc/passwd and /etc/group.
func askDatabase(program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), databaseTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, program, args...)
	command.WaitDelay = time.Second // a child of the program may keep the pipe open
	out, err := command.Output()
	if err != nil && ctx.Err() != nil {
		return "", fmt.Errorf("no answer in %v", databaseTimeout)
	}
	return string(out), err
}

func errDatabase(command, key string, cause error) error {
	return rpc.Errorf(rpc.Code_UNAVAILABLE, "cannot read this machine's user database: %s %.64q: %v", command, key, cause)
}

func parseIDs(numbers []string) (ids []uint32, err error) {
	for _, number := range numbers {
		id, err := strconv.ParseUint(number, 10, 32)
		if err != nil {
			return nil, err
		}
		ids = append(ids, uint32(id))
	}
	return ids, nil
}

// userFromFiles describes a user from /etc/passwd and /etc/group. One who is not there has only noGroup.
func userFromFiles(uid uint32) *rpc.Credential {
	gid := uint64(noGroup)
	if found, err := user.LookupId(strconv.FormatUint(uint64(uid), 10)); err == nil {
		if id, err := strconv.ParseUint(found.Gid, 10, 32); err == nil {
			gid = id
		}
	}
	identity := rpc.LocalUser(uid, uint32(gid))
	return &rpc.Credential{Role: string(identity.Role), Name: identity.Name, Uid: uid, Gid: identity.GID, Groups: identity.Groups}
}
