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
	"dfs/internal/retry"
	"dfs/internal/settings"
	"dfs/rpc"
)

const (
	// saveInterval is how far the position on disk may lag within one leader's term.
	saveInterval = 10 * time.Second
	// secretWait is how long a request waits for the secret, if it comes before the first orders.
	secretWait = 2 * time.Second
)

// identityFile is the file "identity": who the datanode is, its cluster, and the newest
// position in the edit log that a leader has shown it.
type identityFile struct {
	Identity uint64 `json:"identity"`
	Cluster  string `json:"cluster"`
	Lineage  uint64 `json:"lineage"`
	Term     uint64 `json:"term"`
	Epoch    uint32 `json:"epoch"`
	Index    uint64 `json:"index"`
}

func (m identityFile) position() *rpc.Position {
	if m.Lineage == 0 && m.Term == 0 && m.Index == 0 {
		return nil
	}
	return &rpc.Position{Lineage: m.Lineage, Term: m.Term, Epoch: m.Epoch, Index: m.Index}
}

// sharedConfig is the secret and the settings that a namenode has sent. Any request may
// need them, so a sharedConfig is never changed, only replaced.
type sharedConfig struct {
	secret     rpc.Secret
	settings   settings.Values
	fromLeader bool // it is from a namenode that gave a position
	// provisional is the secret of a restored namenode that is not yet accepted as leader,
	// if the latest orders came from one.
	provisional rpc.Secret
	outdated    chan struct{} // closed when this config is replaced
}

// cluster is what the datanode knows of its cluster.
type cluster struct {
	file     memo.File[identityFile]
	logger   *slog.Logger
	identity uint64
	current  atomic.Pointer[sharedConfig]
	known    atomic.Pointer[identityFile] // its cluster, lineage and term are on disk
	clock    leaderClock

	revokedTokens *revokedTokens

	// mu guards the fields below. It is held while orders are checked and their deletions are
	// carried out. So once a new leader is known, nothing more is deleted for an older one.
	mu              sync.Mutex
	saved           identityFile
	saving          disk.Timed      // the folder may be on a hung disk
	leaderCtx       context.Context // ends when a newer leader is heard
	cancelLeaderCtx context.CancelFunc
}

func identityIn(files disk.FS, dir string) memo.File[identityFile] {
	return memo.File[identityFile]{FS: files, Path: filepath.Join(dir, "identity"), Kind: "datanode", Version: 1}
}

// RestoreIdentity makes a new folder that of a datanode which has lost its own, and kept its disks.
func RestoreIdentity(dir string, identity uint64) error {
	return identityIn(disk.OS, dir).Write(identityFile{Identity: identity})
}

func openCluster(files disk.FS, dir string, logger *slog.Logger) (*cluster, error) {
	file := identityIn(files, dir)
	known, err := file.Read()
	if errors.Is(err, fs.ErrNotExist) {
		known = identityFile{Identity: rand.Uint64() | 1}
		err = file.Write(known)
	} else if err == nil {
		err = files.SyncDir(dir) // the process that wrote the file may have been killed before it synced
	}
	if err != nil {
		return nil, err
	}
	c := &cluster{file: file, logger: logger, identity: known.Identity, saved: known}
	c.revokedTokens, err = openRevokedTokens(files, dir, logger)
	if err != nil {
		return nil, err
	}
	c.known.Store(&known)
	c.current.Store(&sharedConfig{outdated: make(chan struct{})})
	c.leaderCtx, c.cancelLeaderCtx = context.WithCancel(context.Background())
	return c, nil
}

func (c *cluster) config() *sharedConfig { return c.current.Load() }

// secrets returns what may have signed a token. The first is empty if no leader is heard in time.
func (c *cluster) secrets(ctx context.Context) (secret, provisional rpc.Secret) {
	if config := c.config(); len(config.secret) == 0 {
		sleepOrWake(ctx, secretWait, config.outdated)
	}
	config := c.config()
	return config.secret, config.provisional
}

// acceptOrders takes in what orders say of the cluster. If they are the newest leader's,
// it calls obey, with a context that lasts as long as that leader is the newest.
func (c *cluster) acceptOrders(orders *rpc.Orders, obey func(leaderCtx context.Context)) error {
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
	c.setConfig(orders, c.clock.set(orders.GetTime()))
	if age > 0 || known.Cluster != c.saved.Cluster {
		if err := c.save(known); err != nil {
			return err
		}
		c.cancelLeaderCtx()
		c.leaderCtx, c.cancelLeaderCtx = context.WithCancel(context.Background())
	}
	c.known.Store(&known)
	if from != nil {
		c.revokedTokens.keep(orders.GetRevokedTokens())
		obey(c.leaderCtx)
	}
	return nil
}

func compareLeaders(a, b *rpc.Position) int {
	leader := func(p *rpc.Position) *rpc.Position { return &rpc.Position{Lineage: p.GetLineage(), Term: p.GetTerm()} }
	return leader(a).Compare(leader(b))
}

// setConfig takes the secret and the settings of some orders. A namenode that gives no
// position cannot replace those of one that did.
//
// The config is also replaced when a clock has jumped. That causes a heartbeat at once,
// from which the leader learns whose clock it was.
func (c *cluster) setConfig(orders *rpc.Orders, jumped bool) {
	old := c.config()
	next := &sharedConfig{secret: old.secret, settings: orders.GetSettings(), fromLeader: orders.GetPosition() != nil, outdated: make(chan struct{})}
	switch {
	case old.fromLeader && !next.fromLeader:
		next.settings, next.fromLeader, next.provisional = old.settings, true, orders.GetSecret()
	case len(orders.GetSecret()) > 0:
		next.secret = orders.GetSecret()
	}
	sameSecrets := bytes.Equal(next.secret, old.secret) && bytes.Equal(next.provisional, old.provisional)
	if jumped || !sameSecrets || next.fromLeader != old.fromLeader || !maps.Equal(next.settings, old.settings) {
		c.current.Store(next)
		close(old.outdated)
	}
}

func (c *cluster) save(known identityFile) error {
	err := c.saving.Do(func() error { return c.file.Write(known) })
	if err == nil {
		c.saved = known
	}
	return err
}

// keepSaved writes the newest position now and then, and once more when ctx ends.
func (c *cluster) keepSaved(ctx context.Context) {
	for live := true; live; {
		live = retry.Sleep(ctx, saveInterval) == nil
		c.mu.Lock()
		if known := *c.known.Load(); known != c.saved {
			if err := c.save(known); err != nil {
				c.logger.Warn("cannot save the newest position", "error", err)
			}
		}
		c.mu.Unlock()
	}
}
