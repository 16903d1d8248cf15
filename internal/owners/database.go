package owners

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2"

	"dfs/rpc"
)

// Without cgo, os/user reads only /etc/passwd and /etc/group. So for the users of a directory
// service, such as LDAP, this file runs programs that ask the C library.

const (
	// DatabaseTimeout is how long the user database gets for one answer.
	DatabaseTimeout = 5 * time.Second
	// entryTime is how long a name's id is used, and an id's name or its having none.
	entryTime = time.Minute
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

type entryKey struct {
	database database
	key      string
}

type cachedEntry struct {
	*entry // nil if there is none
	read   time.Time
}

var (
	// entries saves a server from starting a process for each request.
	entries, _ = lru.New[entryKey, cachedEntry](1 << 14) // it fails only for a size of 0
	// readers bounds the processes that a server's requests start.
	readers = make(chan struct{}, 4)
	// failed is when nameOf last got an error.
	failed atomic.Pointer[time.Time]
)

func (d database) cached(key string) (_ *entry, fresh bool) {
	found, ok := entries.Get(entryKey{d, key})
	return found.entry, ok && time.Since(found.read) < entryTime
}

// nameOf returns the name for an id, or the id if none can be found. After a failure of the database it uses what it
// has for entryTime, so that a listing does not wait for a timeout at each owner.
func (d database) nameOf(id string) string {
	found, fresh := d.cached(id)
	if !fresh {
		readers <- struct{}{}
		defer func() { <-readers }()
		found, fresh = d.cached(id)
	}
	if last := failed.Load(); !fresh && (last == nil || time.Since(*last) >= entryTime) {
		if latest, err := d.read(id); err != nil {
			failed.Store(new(time.Now()))
		} else {
			found = latest
			entries.Add(entryKey{d, id}, cachedEntry{found, time.Now()})
		}
	}
	if found == nil {
		return id
	}
	return strings.ToValidUTF8(found.name, "?")
}

// findName is read, with the cache. A name that is missing is asked for again, because it may be added at any moment.
func (d database) findName(name string) (*entry, error) {
	if found, fresh := d.cached(name); fresh {
		return found, nil
	}
	readers <- struct{}{}
	defer func() { <-readers }()
	found, err := d.read(name)
	if found != nil {
		entries.Add(entryKey{d, name}, cachedEntry{found, time.Now()})
	}
	return found, err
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
