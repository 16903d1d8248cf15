package hdfs

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"dfs/client"
	"dfs/internal/owners"
	"dfs/rpc"
)

const (
	// accountTime is how long an answer of the machine's user database is used.
	accountTime = 5 * time.Second
	// staleTime is how much longer it is used while the next is being read.
	staleTime = 3 * owners.DatabaseTimeout
	// vanishedTime is how long an account outlasts its entry, as in Hadoop's own cache of groups.
	// A directory service that is down looks like one without the entry.
	vanishedTime = 5 * time.Minute
	maxAccounts  = 1024
)

// account is a user as whom programs act.
type account struct {
	*rpc.Credential
	read time.Time
	seen time.Time // when the user database last had it; zero if it never had
	// views holds the *hadoop.FileSystem values of calls that have ended, for the owners' names that they have looked up.
	views sync.Pool
}

func (a *account) isFresh() bool { return time.Since(a.read) < accountTime }

// context returns one in which the client acts as the user. All that one program deletes is one deletion in the trash.
func (a *account) context(ctx context.Context, program uint64) context.Context {
	return client.WithCaller(ctx, &rpc.Caller{
		Uid: a.Uid, Gid: a.Gid, Groups: a.Groups, Name: a.Name, Process: program, Admin: a.Role == string(rpc.RoleAdmin),
	})
}

// accounts decides whom a program acts as. Its methods may be called concurrently.
type accounts struct {
	onlyUser *rpc.Credential // see Config
	proxies  []uint32
	cache    *lru.Cache[accountKey, *account]
	lookups  singleflight.Group // by accountKey, because a lookup starts processes
}

// accountKey is the owner of a socket, and the user whom it acts for, if that is another.
type accountKey struct {
	owner uint32
	user  string
}

func newAccounts(onlyUser *rpc.Credential, proxies []uint32) *accounts {
	cache, _ := lru.New[accountKey, *account](maxAccounts) // it fails only for a size of 0
	return &accounts{onlyUser: onlyUser, proxies: proxies, cache: cache}
}

// isOperator says whether the owner of a socket could use the gateway's own credential anyway.
func isOperator(owner uint32) bool { return owner == 0 || owner == uint32(os.Geteuid()) }

func (a *accounts) mayActForOthers(owner uint32) bool {
	return a.onlyUser == nil && (owner == 0 || slices.Contains(a.proxies, owner))
}

// greet returns whom a connection acts for, or "" for the owner of its socket. Programs put any
// name in a greeting, so one that may not act for others is refused only if it explicitly asks to.
func (a *accounts) greet(owner uint32, effective, real string) (user string, err error) {
	own, err := a.findFresh(accountKey{owner: owner})
	if err != nil || effective == own.Name || !a.mayActForOthers(owner) && (real == "" || real == effective) {
		return "", err
	}
	_, err = a.findFresh(accountKey{owner, effective})
	return effective, err
}

// find returns the account for a request, or refuses it. A busy program does not wait for the user database.
func (a *accounts) find(key accountKey) (*account, error) {
	found, ok := a.cache.Get(key)
	if !ok || time.Since(found.read) >= accountTime+staleTime {
		return a.findFresh(key)
	}
	if !found.isFresh() {
		a.startRefresh(key)
	}
	return found, nil
}

// findFresh is find for a program that is starting. Its user may have just been given a group.
func (a *accounts) findFresh(key accountKey) (*account, error) {
	if found, ok := a.cache.Get(key); ok && found.isFresh() {
		return found, nil
	}
	result := <-a.startRefresh(key)
	return result.Val.(*account), result.Err
}

// startRefresh runs one refresh of an account at a time. It ends by itself, within the database's timeouts.
func (a *accounts) startRefresh(key accountKey) <-chan singleflight.Result {
	return a.lookups.DoChan(fmt.Sprintf("%d %s", key.owner, key.user), func() (any, error) { return a.refresh(key) })
}

// refresh puts an account in the cache. While the user database fails, the account
// keeps its last groups, so that running programs go on.
func (a *accounts) refresh(key accountKey) (*account, error) {
	last, known := a.cache.Get(key)
	if known && last.isFresh() { // another lookup has just ended
		return last, nil
	}
	credential, exists, err := a.lookUp(key)
	found := &account{Credential: credential, read: time.Now()}
	switch {
	case exists:
		found.seen = found.read
	case known && (rpc.CodeOf(err) == rpc.Code_UNAVAILABLE || time.Since(last.seen) < vanishedTime):
		found.Credential, found.seen = last.Credential, last.seen
	case err != nil:
		a.cache.Remove(key)
		return nil, err
	}
	a.cache.Add(key, found)
	return found, nil
}

func (a *accounts) lookUp(key accountKey) (_ *rpc.Credential, exists bool, _ error) {
	switch {
	case a.onlyUser != nil && key.owner != uint32(os.Geteuid()):
		return nil, false, rpc.Errorf(rpc.Code_ACCESS_DENIED, "this gateway has one user's credential, and serves only uid %d: start your own, with dfs gateway hdfs --port", os.Geteuid())
	case key.user != "" && !a.mayActForOthers(key.owner):
		return nil, false, rpc.Errorf(rpc.Code_ACCESS_DENIED, "uid %d may not act as %.64q: only root and the gateway's --proxy-user may act for others", key.owner, key.user)
	case a.onlyUser != nil:
		return a.onlyUser, true, nil
	case key.user == "":
		return owners.Account(key.owner)
	}
	uid, err := owners.UserID(key.user)
	if rpc.CodeOf(err) == rpc.Code_INVALID {
		return nil, false, rpc.Errorf(rpc.Code_ACCESS_DENIED, "cannot act as another user: %v", err)
	}
	if err != nil {
		return nil, false, err
	}
	if *uid == 0 && key.owner != 0 {
		return nil, false, rpc.Errorf(rpc.Code_ACCESS_DENIED, "uid %d may act for other users, but not as root", key.owner)
	}
	found, exists, err := owners.Account(*uid)
	if err == nil && !exists && found.Name != key.user { // the uid is from the cache of names
		return nil, false, rpc.Errorf(rpc.Code_ACCESS_DENIED, "cannot act as another user: this machine no longer has %.64q", key.user)
	}
	return found, exists, err
}
