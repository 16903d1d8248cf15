// Package store keeps a datanode's replicas on its disks.
//
// Each disk has a log, which holds every checksum, all small replicas and all
// small appends, so that those cost one shared sync. The bulk of a large replica
// is in a file of its own. format.go has the layout.
//
//   - Readers and reports see only what is durable.
//   - A page that holds synced bytes is never written again, so a torn write cannot
//     harm them, and a read needs no lock against a write.
//   - A replica's file is durable before a record names it, and a copy is
//     durable before its source goes.
//   - A deletion is durable before it is seen, unless its disk is hung. It is kept as
//     long as any record that it cancels.
//   - A disk that fails a write or a sync is out of use until it is loaded again.
//     A full disk is not a failed one, and nor is one that refuses a single request.
//   - A call to a disk cannot be interrupted. So only the goroutine that made it
//     waits for a hung disk: later work is refused, or waits with Store.NextHang.
package store

import (
	"cmp"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"dfs/internal/disk"
	"dfs/rpc"
)

// Key names a replica.
type Key struct {
	Block uint64 `json:"block"`
	Shard uint32 `json:"shard"` // 0 is the whole block
}

// Compare orders keys by block and shard.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Block, other.Block), cmp.Compare(k.Shard, other.Shard))
}

func (k Key) String() string {
	if k.Shard == 0 {
		return fmt.Sprintf("block %016x", k.Block)
	}
	return fmt.Sprintf("shard %d of block %016x", k.Shard, k.Block)
}

// Config describes a store.
type Config struct {
	FS disk.FS
	// Dir is the node's folder, where the store remembers which disks it has.
	Dir string
	// Node is the datanode's identity, with which its disks are marked.
	Node   uint64
	Logger *slog.Logger
	// Changed is called after what Stat says of a key may have changed. It must not
	// wait, or call the store.
	Changed func(Key)
}

// geometry holds the sizes that tests make smaller. They are no part of the format.
type geometry struct {
	small            int // at most maxSmall, in whole chunks
	minPack, maxPack int
	manual           bool // there is no background work
}

// shared is what a store and its volumes have in common.
type shared struct {
	geometry
	fs      disk.FS
	node    uint64
	logger  *slog.Logger
	changed func(Key)
	reserve atomic.Int64

	nextHang atomic.Pointer[chan struct{}]
	detached sync.WaitGroup // work whose caller stops waiting if its disk hangs
}

// Store is a datanode's replicas. Its methods may be called concurrently.
type Store struct {
	shared
	locks    replicaLocks
	serial   atomic.Uint64 // the newest that was given out
	nextDisk atomic.Uint32 // spreads new replicas over the disks

	changing sync.Mutex // held while the set of disks changes
	disks    diskSet
	list     diskList
}

// New returns a store without disks. SetDisks gives it some.
func New(config Config) *Store {
	s := &Store{
		shared: shared{
			geometry: geometry{small: maxSmall, minPack: 1 << 20, maxPack: 16 << 20},
			fs:       config.FS, node: config.Node, logger: config.Logger, changed: config.Changed,
		},
		list:  diskList{dir: config.Dir},
		disks: diskSet{owners: map[uint64]*volume{}},
		locks: replicaLocks{byKey: map[Key]*replicaLock{}},
	}
	// Loading a disk raises this above its serials. The clock does so for absent disks.
	s.serial.Store(uint64(max(0, time.Now().UnixMicro())))
	s.disks.inUse.Store(new([]*volume))
	s.nextHang.Store(new(make(chan struct{})))
	return s
}

func (s *Store) all() []*volume { return *s.disks.inUse.Load() }

// Stat returns a replica's state, which is GONE if there is none, and its length.
func (s *Store) Stat(key Key) (state rpc.Replica_State, length uint64) {
	r := s.lookup(key, 0)
	return r.state, uint64(r.length)
}

// Keys lists the replicas in no order. One that is on two disks comes twice.
func (s *Store) Keys() []Key {
	var keys []Key
	for _, v := range s.all() {
		if v.hasReplicas() {
			keys = v.appendKeys(keys)
		}
	}
	return keys
}

// Close waits for the background work, and closes the disks.
func (s *Store) Close() {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.detached.Wait()
	for _, v := range s.all() {
		s.disks.setAside(v)
		v.close()
		s.disks.drop(v)
	}
}
