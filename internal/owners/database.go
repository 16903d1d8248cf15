package owners

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/hashicorp/golang-lru/v2"

	"dfs/rpc"
)

// Without cgo, os/user reads only /etc/passwd and /etc/group. So for the users of a directory
// service, such as LDAP, this file runs programs that ask the C library.

const (
	// DatabaseTimeout is how long the user database gets for one answer.
	DatabaseTimeout = 5 * time.Second
	// nameTime is how long its name for an id is used, or its having none.
	nameTime = time.Minute
)

// database is one of getent's.
type database string

const (
	users  database = "passwd"
	groups database = "group"
)

// entry is the start of a line of either database.
type entry struct {
	name string
	id   string
	gid  string // of a user
}

// read returns the entry with a name or an id. It returns nil if there is none, or if the machine
// has no getent. The C library also finds none while a directory service is down.
func (d database) read(key string) (*entry, error) {
	const notFound = 2 // getent's exit status
	line, err := run("getent", "--", string(d), key)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == notFound || errors.Is(err, exec.ErrNotFound) {
		return nil, nil
	}
	fields := strings.Split(line, ":") // name:password:id:gid or members
	if err == nil && len(fields) < 4 {
		err = errors.New("the entry has too few fields")
	}
	if err != nil {
		return nil, errDatabase("getent "+string(d), key, err)
	}
	return &entry{name: fields[0], id: fields[2], gid: fields[3]}, nil
}

type nameKey struct {
	database database
	id       string
}

type cachedName struct {
	name string
	read time.Time
}

// cachedNames saves a server from starting a process for each request.
var cachedNames, _ = lru.New[nameKey, cachedName](1 << 14) // it fails only for a size of 0

// nameOf returns the name for an id, or the id if none can be found.
func (d database) nameOf(id string) string {
	key := nameKey{d, id}
	if cached, ok := cachedNames.Get(key); ok && time.Since(cached.read) < nameTime {
		return cached.name
	}
	name := id
	if found, _ := d.read(id); found != nil { // a listing goes on while the database fails
		name = strings.ToValidUTF8(found.name, "?")
	}
	cachedNames.Add(key, cachedName{name, time.Now()})
	return name
}

// run returns what a program prints.
func run(program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), DatabaseTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, program, args...)
	command.WaitDelay = time.Second // a child of the program may keep the pipe open
	out, err := command.Output()
	if err != nil && ctx.Err() != nil {
		return "", fmt.Errorf("no answer in %v", DatabaseTimeout)
	}
	return string(out), err
}

func errDatabase(command, key string, cause error) error {
	return rpc.Errorf(rpc.Code_UNAVAILABLE, "cannot read this machine's user database: %s %.64q: %v", command, key, cause)
}
