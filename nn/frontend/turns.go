package frontend

import (
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"dfs/nn/namespace"
	"dfs/nn/replicated"
	"dfs/rpc"
)

// holders finds the clients that have leases and cached locks, and asks them to give those up. It is a turns.Leases.
type holders struct {
	state     *replicated.State
	bySession sync.Map // from a session to the *connection that last used it
}

func (h *holders) Holder(inode uint64) uint64 {
	return replicated.View(h.state, func(state *namespace.State) uint64 { return state.LeaseHolder(inode) })
}

func (h *holders) Ask(session, inode uint64) {
	h.tell(session, func(wanted *rpc.Replies) { wanted.WantedLeases = appendNew(wanted.WantedLeases, inode) })
}

// askForLocks asks the client that has cached a file's locks to give them back to the namenode.
func (h *holders) askForLocks(inode uint64) {
	session := replicated.View(h.state, func(state *namespace.State) uint64 { return state.CachedLockHolder(inode) })
	h.tell(session, func(wanted *rpc.Replies) { wanted.WantedLocks = appendNew(wanted.WantedLocks, inode) })
}

// maxWanted bounds the hints that wait for a client which is not reading. The others are repeated later.
const maxWanted = 1024

func appendNew(inodes []uint64, inode uint64) []uint64 {
	if len(inodes) >= maxWanted || slices.Contains(inodes, inode) {
		return inodes
	}
	return append(inodes, inode)
}

// tell adds to the next hints of a session's stream, if it has one.
func (h *holders) tell(session uint64, add func(wanted *rpc.Replies)) {
	found, ok := h.bySession.Load(session)
	if !ok {
		return
	}
	c := found.(*connection)
	c.released.mu.Lock()
	if c.released.wanted == nil {
		c.released.wanted = &rpc.Replies{Unconfirmed: true}
	}
	add(c.released.wanted)
	c.released.mu.Unlock()
	c.pending.ready.Raise()
}

// useSession notes the live session that the stream's client has, or 0 when the stream ends.
func (c *connection) useSession(session uint64) {
	if old := c.session.Swap(session); old != session {
		c.holders.bySession.CompareAndDelete(old, c)
		if session != 0 {
			c.holders.bySession.Store(session, c)
		}
	}
}

// awaitTurn queues the client for a lease, and sends the reply later. Otherwise it returns why not.
func (c *connection) awaitTurn(request *rpc.Request) *rpc.Error {
	inode, session, id := request.GetAwaitTurn().Inode, c.session.Load(), request.Id
	open := &rpc.Open{Ref: &rpc.Ref{Inode: inode}, Access: unix.W_OK, Offset: rpc.MaxFileSize}
	if refusal := c.State.Query(&rpc.Request{Caller: request.Caller, Op: &rpc.Request_Open{Open: open}}).Error; refusal != nil {
		return refusal
	}
	if session == 0 {
		return rpc.Errorf(rpc.Code_SESSION_EXPIRED, "only a session can wait for a lease")
	}
	c.turns.Await(inode, session, func(invited bool) { c.release(&rpc.Reply{Id: id, More: !invited}, 0) })
	return nil
}

// checkTurn refuses a request for a lease that would jump a queue.
func (f *Frontend) checkTurn(edit *rpc.ClientEdit) *rpc.Error {
	if lease := edit.Request.GetLease(); lease.GetInTurn() && !f.turns.MayTake(lease.Inode, edit.Session) {
		return rpc.Errorf(rpc.Code_BUSY, "other clients are waiting to write inode %d", lease.Inode)
	}
	return nil
}
