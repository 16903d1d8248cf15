// Package frontend serves clients' requests on the leader. It authenticates each request, admits
// it, proposes it to the edit log if it is a change, and answers it. It has no socket: requests
// come from a Stream.
//
// Invariants:
//   - A change is answered only after it has been logged and applied, and a query only after a
//     majority has confirmed the leader. So no client sees what a power cut could undo.
//   - The changes of one stream are proposed in the order in which they came.
//   - A client takes each message as a renewal of its lease, unless it is marked Unconfirmed. So
//     every message that does not show that a majority follows this leader has that mark.
//   - No reply shows a change that another client's delegation still hides (delegations.go).
//
// Read connection.go, then requests.go, changes.go and replies.go. inline.go is only for speed.
package frontend

import (
	"context"
	"log/slog"
	"time"

	"dfs/internal/settings"
	"dfs/internal/wake"
	"dfs/nn/activity"
	"dfs/nn/delegation"
	"dfs/nn/leader"
	"dfs/nn/repair"
	"dfs/nn/replicated"
	"dfs/nn/turns"
	"dfs/rpc"
)

// Stream carries one client's messages. One goroutine may send while another receives.
type Stream interface {
	// Next returns a message that has come, or nil. It never waits.
	Next() (*rpc.Requests, error)
	// Await returns when Next is worth calling again. Poll allows it to poll before it sleeps.
	Await(poll bool) error
	// HasMore says whether any part of another message has come.
	HasMore() bool
	Send(*rpc.Replies) error
	// Close ends the stream, and any wait on it.
	Close()
}

// Log is what the frontend needs of the edit log, besides its leader.Term.
type Log interface {
	// WaitForRoom waits while the log has too many proposals queued.
	WaitForRoom(ctx context.Context) error
	// Assist calls propose, and returns the log's work that the caller must then do.
	Assist(propose func()) (work func())
}

// Trust is what the frontend needs of package trust.
type Trust interface {
	Admit(rpc.Identity) error
	Authenticate(rpc.Identity, *rpc.Request) error
	DescribeCluster(rpc.Identity, *rpc.Hello) *rpc.ClusterInfo
	BlockSecret() rpc.Secret
}

// SafeMode is what the frontend needs of package safemode.
type SafeMode interface {
	Current() rpc.SafeMode
	Refusal(rpc.SafeMode, *rpc.Request) *rpc.Error
	Started() <-chan struct{}
}

// Blocks is what the frontend needs of package repair, which knows where replicas are.
type Blocks interface {
	Locate(block uint64, reader *rpc.Place) []*rpc.Holder
	Chain(grant *rpc.Grant, writer *rpc.Place, avoid []string)
	Book(reply *rpc.Reply, commit *rpc.Commit, writer *rpc.Place) (room uint64)
	Judge(block uint64) repair.Judgement
	Suspect(*rpc.ReportCorrupt)
	CheckCoding(*rpc.Coding) error
	Space() *rpc.Space
}

// Clock is the time that most nodes agree on.
type Clock interface {
	Now() time.Time
	// Correction is what Now adds to this machine's clock.
	Correction() time.Duration
}

// Config is what a Frontend depends on.
type Config struct {
	Term     *leader.Term
	Log      Log
	State    *replicated.State
	Trust    Trust
	SafeMode SafeMode
	Blocks   Blocks
	Clock    Clock
	// Delegations must be told of every edit of the term. No client is served before EarlierHoldersExpire.
	Delegations          *delegation.Table
	EarlierHoldersExpire time.Time
	// ExpireIfShared is called ahead of each change while the safe mode is RESTORED. See restore.Check.
	ExpireIfShared func(*rpc.ClientEdit) error
	// ClusterChanged is raised when what DescribeCluster returns may have changed.
	ClusterChanged *wake.Broadcast
	Activity       *activity.Tracker
	// Observe is told of each request that is answered.
	Observe func(request *rpc.Request, reply *rpc.Reply, took time.Duration)
	Logger  *slog.Logger
}

// Frontend serves the clients of one term.
type Frontend struct {
	Config
	sessions sessionTimer
	counter  sessionCounter
	holders  holders
	turns    *turns.Table
	// delayed is raised again and again while the log keeps clients waiting.
	delayed wake.Broadcast
}

// New returns the frontend of a new term.
func New(config Config) *Frontend {
	f := &Frontend{Config: config, holders: holders{state: config.State}}
	f.turns = turns.NewTable(config.Term.Context(), &f.holders)
	return f
}

// ExpireSessions logs the expiry of the sessions that have been silent for lease_timeout.
// Call it several times a second.
func (f *Frontend) ExpireSessions() error {
	var edits []*rpc.Edit
	live := f.State.Sessions()
	f.counter.update(live, f.sessionOwner)
	for _, session := range f.sessions.tick(time.Now(), live, settings.LeaseTimeout.Get(f.State.Settings())) {
		f.Logger.Info("a client has vanished; its files stay as last committed", "session", session)
		edits = append(edits, leader.ExpireSession(session))
	}
	return f.Term.Commit(edits...)
}

// SetDelayed says whether the log is late. While it is, no session expires, and each call sends
// the clients a message that keeps their streams open. It never waits for the log or the state.
func (f *Frontend) SetDelayed(delayed bool) {
	f.sessions.setStopped(delayed)
	if delayed {
		f.delayed.Raise()
	}
}
