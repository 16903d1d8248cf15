// Package owners translates between the ids of users and groups, which are all
// that the cluster keeps, and this machine's names for them. An id without a name
// is written as its number.
package owners

import (
	"cmp"
	"math"
	"os"
	"os/user"
	"regexp"
	"strconv"

	"dfs/rpc"
)

// Names remembers the names that it has looked up. Its zero value is ready, for one goroutine.
type Names struct{ users, groups map[uint32]string }

// User returns the name of a user.
func (n *Names) User(uid uint32) string {
	return remember(&n.users, uid, func(id string) string {
		if found, err := user.LookupId(id); err == nil {
			return found.Username
		}
		return users.nameOf(id)
	})
}

// Group returns the name of a group.
func (n *Names) Group(gid uint32) string {
	return remember(&n.groups, gid, func(id string) string {
		if found, err := user.LookupGroupId(id); err == nil {
			return found.Name
		}
		return groups.nameOf(id)
	})
}

func remember(names *map[uint32]string, id uint32, find func(id string) string) string {
	name, known := (*names)[id]
	if !known {
		if *names == nil || len(*names) >= 1<<16 {
			*names = map[uint32]string{}
		}
		name = find(strconv.FormatUint(uint64(id), 10))
		(*names)[id] = name
	}
	return name
}

// UserID reads a user's name or number.
func UserID(name string) (*uint32, error) {
	if found, err := user.Lookup(name); err == nil {
		name = found.Uid
	}
	return users.idOf(name, "user")
}

// GroupID reads a group's name or number.
func GroupID(name string) (*uint32, error) {
	if found, err := user.LookupGroup(name); err == nil {
		name = found.Gid
	}
	return groups.idOf(name, "group")
}

// notAName matches what getent would read as an id, and what cannot be an argument of a program.
var notAName = regexp.MustCompile(`^[[:space:]]*[+-]?[0-9]*$|\x00`)

// idOf reads a number, or a name that os/user does not know.
func (d database) idOf(text, kind string) (*uint32, error) {
	if !notAName.MatchString(text) {
		found, err := d.findName(text)
		if err != nil {
			return nil, err
		}
		if found != nil {
			text = found.id
		}
	}
	id, err := strconv.ParseUint(text, 10, 32)
	if err != nil || id == math.MaxUint32 {
		host, _ := os.Hostname()
		return nil, rpc.Errorf(rpc.Code_INVALID, "%s has no %s named '%.64s': add it, or give its number", cmp.Or(host, "this machine"), kind, text)
	}
	return new(uint32(id)), nil
}
