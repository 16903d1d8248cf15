package dn

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"dfs/dn/memo"
	"dfs/dn/store"
	"dfs/internal/disk"
	"dfs/internal/disk/faultdisk"
	"dfs/rpc"
)

func deletion(blocks ...uint64) []*rpc.Replica {
	var replicas []*rpc.Replica
	for _, block := range blocks {
		replicas = append(replicas, &rpc.Replica{Block: block})
	}
	return replicas
}

func TestEveryDeletionIsAnsweredAndLasts(t *testing.T) {
	nn := newNamenode(t)
	d := nn.datanode()
	for block, size := range map[uint64]int{1: 10, 2: 1 << 20, 3: 10} {
		put(block, 0, make([]byte, size), d)
	}
	nn.order(d, &rpc.Orders{Delete: deletion(1, 2, 99), Verify: deletion(98)})
	for _, block := range []uint64{1, 2, 98, 99} {
		nn.awaitReplica(d, store.Key{Block: block}, rpc.Replica_GONE, 0)
	}
	d.stop()
	d.start()
	nn.await(d, "it names one replica", func(v *view) bool { return len(v.replicas) == 1 && v.disks[0].UsedBytes == 10 })
}

func TestOlderLeaderIsNotObeyedEvenAfterAPowerCut(t *testing.T) {
	nn := newNamenode(t)
	files := faultdisk.New(1, "/node")
	d := nn.datanode(onFakeDisk(files))
	put(1, 0, []byte("kept"), d)
	nn.change(func(o *rpc.Orders) { o.Position = &rpc.Position{Lineage: 1, Term: 5, Epoch: 7, Index: 9} })
	nn.await(d, "it obeys term 5", func(v *view) bool { return v.obeys.Term == 5 })
	d.config.FS = files.PowerCut()
	d.stop()
	for _, position := range []*rpc.Position{{Lineage: 1, Term: 4, Index: 99}, {Term: 6, Index: 99}, nil} {
		nn.change(func(o *rpc.Orders) { o.Position = position })
		d.start()
		nn.await(d, "it says what it has seen", func(v *view) bool {
			return v.registration.Cluster == "test" && v.registration.Seen.Epoch == 7 && v.obeys.Term == 5
		})
		nn.order(d, &rpc.Orders{Delete: deletion(1)})
		nn.order(d, &rpc.Orders{Position: &rpc.Position{Lineage: 1, Term: 5, Epoch: 7}, Delete: deletion(2)})
		nn.awaitReplica(d, store.Key{Block: 2}, rpc.Replica_GONE, 0)
		d.holds(store.Key{Block: 1}, []byte("kept"))
		d.stop()
	}
}

func TestNewestIndexIsRememberedAtAStop(t *testing.T) {
	nn := newNamenode(t)
	d := nn.datanode()
	nn.change(func(o *rpc.Orders) { o.Position.Index = 77 })
	nn.await(d, "it obeys index 77", func(v *view) bool { return v.obeys.Index == 77 })
	d.stop()
	d.start()
	nn.await(d, "it has seen index 77", func(v *view) bool { return v.registration.Seen.Index == 77 })
}

func TestAnotherClusterIsNotObeyed(t *testing.T) {
	nn := newNamenode(t)
	d := nn.datanode()
	put(1, 0, []byte("kept"), d)
	var old *view
	nn.await(d, "it is attached", func(v *view) bool { old = v; return true })
	nn.order(d, &rpc.Orders{Cluster: "other", Position: &rpc.Position{Term: 9}, Secret: []byte("other"), Delete: deletion(1)})
	nn.await(d, "it has hung up and come back", func(v *view) bool { return v != old && v.complete && v.obeys.Term == 1 })
	d.holds(store.Key{Block: 1}, []byte("kept"))
}

func TestEachNamenodeGetsEveryReplicaInBoundedReports(t *testing.T) {
	leader, follower := newNamenode(t), newNamenode(t)
	follower.standing = nil
	d := leader.datanode()
	put(1, 0, []byte("early"), d)
	d.reload <- Reload{Namenodes: []*rpc.Endpoint{leader.endpoint, follower.endpoint}}
	follower.awaitReplica(d, store.Key{Block: 1}, rpc.Replica_GOOD, 5)
	put(2, 0, []byte("late"), d)
	follower.awaitReplica(d, store.Key{Block: 2}, rpc.Replica_GOOD, 4)

	var old *view
	follower.await(d, "it is attached", func(v *view) bool { old = v; return true })
	old.hangUp()
	follower.await(d, "it has come back", func(v *view) bool { return v != old && v.complete && len(v.replicas) == 2 })

	var many []*rpc.Replica
	for block := range uint64(3 * reportReplicas) {
		many = append(many, &rpc.Replica{Block: 100 + block})
	}
	leader.order(d, &rpc.Orders{Delete: many})
	follower.await(d, "it has named them all", func(v *view) bool { return len(v.replicas) == 2+len(many) && v.largest <= reportReplicas })
}

func TestDiskIsAddedAndReplacedWhileRunning(t *testing.T) {
	nn := newNamenode(t)
	first, second := t.TempDir(), t.TempDir()
	d := nn.datanode(func(config *Config) { config.Disks = []string{first} })
	put(1, 0, []byte("on the first"), d)
	both := Reload{Namenodes: d.config.Namenodes, Disks: []string{first, second}}
	working := func(v *view) bool { return len(v.disks) == 2 && v.disks[0].Failure+v.disks[1].Failure == "" }
	d.reload <- both
	nn.await(d, "it has two disks", working)

	check(t, os.Rename(first, filepath.Join(t.TempDir(), "unmounted")))
	check(t, os.Mkdir(first, 0o700))
	nn.awaitReplica(d, store.Key{Block: 1}, rpc.Replica_GONE, 0)
	nn.await(d, "one disk has failed", func(v *view) bool { return !working(v) })
	put(2, 0, []byte("on the second"), d)
	check(t, os.WriteFile(filepath.Join(first, "adopt"), nil, 0o600))
	d.reload <- both
	nn.await(d, "it has two disks again", working)
	d.holds(store.Key{Block: 2}, []byte("on the second"))
}

func TestVerifyOrderFindsRot(t *testing.T) {
	nn := newNamenode(t)
	d := nn.datanode()
	data := randomBytes(1, 1<<20)
	put(1, 0, data, d)
	d.rot(data[600_000:])
	_, err := d.read(store.Key{Block: 1}, 0, len(data))
	wantCode(t, err, rpc.Code_CORRUPT)
	nn.order(d, &rpc.Orders{Verify: deletion(1)})
	nn.awaitReplica(d, store.Key{Block: 1}, rpc.Replica_CORRUPT, len(data))
}

func TestScrubberResumesAndThenGoesRound(t *testing.T) {
	nn := newNamenode(t)
	d := nn.datanode()
	for block := range uint64(4) {
		put(block, 0, randomBytes(byte(block), 5000), d)
	}
	d.stop()
	for _, block := range []byte{0, 2, 3} {
		d.rot(randomBytes(block, 5000))
	}
	place := memo.File[scrubPosition]{FS: disk.OS, Path: filepath.Join(d.config.Dir, "scrub"), Kind: "scrub", Version: 1}
	check(t, place.Write(scrubPosition{Began: time.Now(), Next: &store.Key{Block: 1}}))
	d.start()
	nn.awaitReplica(d, store.Key{Block: 2}, rpc.Replica_CORRUPT, 5000)
	nn.awaitReplica(d, store.Key{Block: 3}, rpc.Replica_CORRUPT, 5000)
	nn.await(d, "the round is over", func(v *view) bool { return v.disks[0].Scrubbed == 1 })
	nn.awaitReplica(d, store.Key{Block: 0}, rpc.Replica_GOOD, 5000)
	nn.change(func(o *rpc.Orders) { o.Settings["scrub_interval"] = int64(time.Second) })
	nn.awaitReplica(d, store.Key{Block: 0}, rpc.Replica_CORRUPT, 5000)
}

func TestHotBlocksAndLoadAreReported(t *testing.T) {
	nn := newNamenode(t)
	d := nn.datanode()
	put(1, 0, []byte("popular"), d)
	eventually(t, "the block is hot", func() (hot bool) {
		for _, reader := range []uint64{0, 1, 2, 2, 3} {
			must(nn.pool.Read(t.Context(), d.Datanode, &rpc.BlockRequest{Block: 1, Token: token(1, false), Reader: reader}, make([]byte, 7), testTimeout))
		}
		nn.await(d, "it is attached", func(v *view) bool {
			hot = v.hot[1] == 3 && v.load.ReadBytes > 0 && v.load.WrittenBytes == 7
			return true
		})
		return hot
	})
}

func TestSecondStartAndNewerFormatAreRefused(t *testing.T) {
	d := newNamenode(t).datanode()
	if Run(context.Background(), d.config) == nil {
		t.Fatal("the node ran twice")
	}
	d.stop()
	check(t, memo.File[string]{FS: disk.OS, Path: filepath.Join(d.config.Dir, "identity"), Kind: "datanode", Version: 2}.Write("new"))
	wantCode(t, Run(context.Background(), d.config), rpc.Code_UNSUPPORTED)
}
