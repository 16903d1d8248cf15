package shell

import (
	"math"
	"os/user"
	"strconv"
)

// owners turns ids into this machine's names for them, and remembers those.
// The cluster keeps only the ids.
type owners struct{ users, groups map[uint32]string }

func (o *owners) userName(uid uint32) string {
	return remember(&o.users, uid, func(id string) string {
		if found, err := user.LookupId(id); err == nil {
			return found.Username
		}
		return id
	})
}

func (o *owners) groupName(gid uint32) string {
	return remember(&o.groups, gid, func(id string) string {
		if found, err := user.LookupGroupId(id); err == nil {
			return found.Name
		}
		return id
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

func userID(name string) (*uint32, error) {
	if found, err := user.Lookup(name); err == nil {
		name = found.Uid
	}
	return parseID(name, "user")
}

func groupID(name string) (*uint32, error) {
	if found, err := user.LookupGroup(name); err == nil {
		name = found.Gid
	}
	return parseID(name, "group")
}

func parseID(text, kind string) (*uint32, error) {
	id, err := strconv.ParseUint(text, 10, 32)
	if err != nil || id == math.MaxUint32 {
		return nil, failf("this machine has no %s named '%s': add it, or give its number", kind, text)
	}
	return new(uint32(id)), nil
}
