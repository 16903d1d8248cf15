package dn

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"dfs/dn/memo"
	"dfs/internal/disk"
	"dfs/internal/settings"
	"dfs/rpc"
)

const (
	// saveInterval is how far the position on disk may lag within one leader's term.
	saveInterval = 10 * time.Second
	// secretWait covers a client that is sent here before the first orders arrive.
	secretWait = 2 * time.Second
)

// memory is the file "identity".
type memory struct {
	Identity uint64 `json:"identity"`
	Cluster  string `json:"cluster"`
	Lineage  uint64 `json:"lineage"`
	Term     uint64 `json:"term"`
	Epoch    uint32 `json:"epoch"`
	Index    uint64 `json:"index"`
}

func (m memory) position() *rpc.Position {
	if m.Lineage == 0 && m.Term == 0 && m.Index == 0 {
		return nil
	}
	return &rpc.Position{Lineage: m.Lineage, Term: m.Term, Epoch: m.Epoch, Index: m.Index}
}

// terms is what a leader has said that every request may need. It never changes.
type terms struct {
	secret   rpc.Secret
	settings settings.Values
	led      bool // they are from a leader that gave a position
	// provisional is the secret of a restored namenode that is not accepted, if one was heard last.
	provisional rpc.Secret
	outdated    chan struct{} // closed when there are newer terms
}

// cluster is what the datanode knows of its cluster.
type cluster struct {
	file     memo.File[memory]
	logger   *slog.Logger
	identity uint64
	current  atomic.Pointer[terms]
	known    atomic.Pointer[memory] // its cluster, lineage and term are on disk
	clock    leaderClock

	revokedTokens *revokedTokens

	// mu is held while orders are judged and their deletions carried out. So once a
	// new leader is known, nothing more is deleted for an older one.
	mu       sync.Mutex
	saved    memory
	saving   disk.Timed      // the folder may be on a hung disk
	reign    context.Context // ends when a newer leader is heard
	endReign context.CancelFunc
}

func openCluster(files disk.FS, dir string, logger *slog.Logger) (*cluster, error) {
	file := memo.File[memory]{FS: files, Path: filepath.Join(dir, "identity"), Kind: "datanode", Version: 1}
	known, err := file.Read()
	if errors.Is(err, fs.ErrNotExist) {
		known = memory{Identity: rand.Uint64() | 1}
		err = file.Write(known)
	} else if err == nil {
		err = files.SyncDir(dir) // a process that was killed may not have got that far
	}
	if err != nil {
		return nil, err
	}
	c := &cluster{file: file, logger: logger, identity: known.Identity, saved: known}
	if c.revokedTokens, err = openRevokedTokens(files, dir, logger); err != nil {
		return nil, err
	}
	c.known.Store(&known)
	c.current.Store(&terms{outdated: make(chan struct{})})
	c.reign, c.endReign = context.WithCancel(context.Background())
	return c, nil
}

func (c *cluster) terms() *terms { return c.current.Load() }

// secrets returns what may have signed a token. The first is empty if no leader is heard in time.
func (c *cluster) secrets(ctx context.Context) (secret, provisional rpc.Secret) {
	if t := c.terms(); len(t.secret) == 0 {
		sleep(ctx, secretWait, t.outdated)
	}
	t := c.terms()
	return t.secret, t.provisional
}

// hear takes in what orders say of the cluster. If they are the newest leader's it
// calls obey, with a context that lasts as long as that leader is the newest.
func (c *cluster) hear(orders *rpc.Orders, obey func(reign context.Context)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	known, from := *c.known.Load(), orders.GetPosition()
	if orders.GetCluster() == "" || known.Cluster != "" && orders.GetCluster() != known.Cluster {
		return rpc.Errorf(rpc.Code_ACCESS_DENIED, "the namenode is of cluster %q, and this datanode of %q", orders.GetCluster(), known.Cluster)
	}
	age := compareLeaders(from, known.position())
	if from != nil && age < 0 {
		return nil
	}
	known.Cluster = orders.GetCluster()
	if from.Compare(known.position()) > 0 {
		known.Lineage, known.Term, known.Epoch, known.Index = from.GetLineage(), from.GetTerm(), from.GetEpoch(), from.GetIndex()
	}
	// Reads and writes need only the secret, so they go on if the folder's disk is full.
	c.setTerms(orders, c.clock.set(orders.GetTime()))
	if age > 0 || known.Cluster != c.saved.Cluster {
		if err := c.save(known); err != nil {
			return err
		}
		c.endReign()
		c.reign, c.endReign = context.WithCancel(context.Background())
	}
	c.known.Store(&known)
	if from != nil {
		c.revokedTokens.keep(orders.GetRevokedTokens())
		obey(c.reign)
	}
	return nil
}

func compareLeaders(a, b *rpc.Position) int {
	leader := func(p *rpc.Position) *rpc.Position { return &rpc.Position{Lineage: p.GetLineage(), Term: p.GetTerm()} }
	return leader(a).Compare(leader(b))
}

// setTerms never lets a namenode that gives no position replace the terms of one that did.
// It also renews the terms when a clock has jumped. That brings a heartbeat
// at once, which tells the leader whose clock it was.
func (c *cluster) setTerms(orders *rpc.Orders, jumped bool) {
	old := c.terms()
	next := &terms{secret: old.secret, settings: orders.GetSettings(), led: orders.GetPosition() != nil, outdated: make(chan struct{})}
	switch {
	case old.led && !next.led:
		next.settings, next.led, next.provisional = old.settings, true, orders.GetSecret()
	case len(orders.GetSecret()) > 0:
		next.secret = orders.GetSecret()
	}
	sameSecrets := bytes.Equal(next.secret, old.secret) && bytes.Equal(next.provisional, old.provisional)
	if jumped || !sameSecrets || next.led != old.led || !maps.Equal(next.settings, old.settings) {
		c.current.Store(next)
		close(old.outdated)
	}
}

func (c *cluster) save(known memory) error {
	err := c.saving.Do(func() error { return c.file.Write(known) })
	if err == nil {
		c.saved = known
	}
	return err
}

// keepSaved writes the newest position now and then, and once more when ctx ends.
func (c *cluster) keepSaved(ctx context.Context) {
	for live := true; live; {
		live = sleep(ctx, saveInterval, nil)
		c.mu.Lock()
		if known := *c.known.Load(); known != c.saved {
			if err := c.save(known); err != nil {
				c.logger.Warn("cannot save the newest position", "error", err)
			}
		}
		c.mu.Unlock()
	}
}
