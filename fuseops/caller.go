package fuseops

import (
	"os/user"
	"strconv"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"dfs/rpc"
)

// pidBits is how many bits a process id of Linux needs at most.
const pidBits = 22

// callerCache says who is behind a request. The kernel gives only a uid, a gid and
// a thread; the rest comes from /proc, at most once a second for each thread.
// What it returns is shared, and must not be changed.
type callerCache struct {
	plain      *expiringCache[fuse.Caller, *rpc.Caller]
	deleters   *expiringCache[fuse.Caller, *rpc.Caller]
	names      *expiringCache[uint32, string]
	traversals *traversalTable
	checked    bool // the kernel checks all that the namenode would: see FS.IgnoreACLs
}

func newCallerCache() *callerCache {
	return &callerCache{
		plain:      newExpiringCache[fuse.Caller, *rpc.Caller](cacheTime),
		deleters:   newExpiringCache[fuse.Caller, *rpc.Caller](cacheTime),
		names:      newExpiringCache[uint32, string](time.Minute),
		traversals: newTraversalTable(),
		checked:    true,
	}
}

// of returns the caller with its groups, which the namenode needs wherever it
// checks permissions itself.
func (c *callerCache) of(thread fuse.Caller) *rpc.Caller {
	caller, left := c.plain.get(thread)
	if left == 0 {
		caller, _ = c.identify(thread)
		c.plain.put(thread, caller)
	}
	return caller
}

// deleting returns the caller with its user name and process too. The trash files deletions under those.
// For an unseen caller the process is a new one, and the result is not shared.
func (c *callerCache) deleting(thread fuse.Caller) *rpc.Caller {
	if isUnseen(thread) {
		return &rpc.Caller{Uid: thread.Uid, Gid: thread.Gid, Checked: c.checked, Name: c.name(thread.Uid), Process: c.traversals.newProcess()}
	}
	caller, left := c.deleters.get(thread)
	if left > 0 {
		return caller
	}
	caller, process := c.identify(thread)
	started, _ := readStartTime(process) // tells apart two processes that got one id
	caller.Process = started<<pidBits | uint64(process)
	caller.Name = c.name(thread.Uid)
	c.deleters.put(thread, caller)
	return caller
}

func (c *callerCache) identify(thread fuse.Caller) (caller *rpc.Caller, process uint32) {
	status, err := readThreadStatus(thread.Pid)
	if err != nil {
		// The kernel has checked permissions with the thread's real groups. The user database is
		// no substitute for them: it may be a container's, and a process may have dropped some.
		status.process = thread.Pid
	}
	return &rpc.Caller{Uid: thread.Uid, Gid: thread.Gid, Groups: status.groups, Checked: c.checked}, status.process
}

// name returns a user's login name, or "" if it has none here.
func (c *callerCache) name(uid uint32) string {
	name, left := c.names.get(uid)
	if left == 0 {
		if account, err := user.LookupId(strconv.FormatUint(uint64(uid), 10)); err == nil {
			name = account.Username
		}
		c.names.put(uid, name)
	}
	return name
}
