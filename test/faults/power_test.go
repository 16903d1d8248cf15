package faults

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"dfs/client"
	"dfs/dn"
	"dfs/internal/disk/faultdisk"
	"dfs/nn"
	"dfs/rpc"
	"dfs/test/cluster"
)

var stride = flag.Int("stride", 11, "the power is cut at one in so many disk operations")

// machineRoom is a namenode, five datanodes and a client in this process. Their
// folders are on one fake disk, so that they all lose power at once.
type machineRoom struct {
	context.Context // ends when any of them does
	dfs             *client.Client
	stop            func()
}

var roomFolders = []string{"/nn", "/dn1", "/dn2", "/dn3", "/dn4", "/dn5"}

// closing waits for clients, which try for some seconds to reach a namenode that has gone.
var closing sync.WaitGroup

func powerOn(ctx context.Context, disk *faultdisk.FS) (*machineRoom, error) {
	sockets, quiet := "test/"+rand.Text(), slog.New(slog.DiscardHandler)
	namenodes := []*rpc.Endpoint{{Socket: sockets + "/nn", Owner: uint32(os.Geteuid())}}
	ctx, cancel := context.WithCancelCause(ctx)
	var nodes sync.WaitGroup
	listening := make(chan struct{})
	nodes.Go(func() {
		cancel(nn.Run(ctx, nn.Config{
			Dir: "/nn", Name: "nn", Socket: sockets + "/nn", Create: true, FS: disk, Logger: quiet, Ready: func() { close(listening) },
		}))
	})
	select {
	case <-listening:
	case <-ctx.Done():
	}
	for _, dir := range roomFolders[1:] {
		nodes.Go(func() {
			cancel(dn.Run(ctx, dn.Config{
				Dir: dir, Name: dir[1:], Socket: sockets + dir, Place: &rpc.Place{Rack: "/rack"}, Namenodes: namenodes, FS: disk, Logger: quiet,
			}))
		})
	}
	dfs, err := client.New(client.Config{Namenodes: namenodes, Logger: quiet})
	return &machineRoom{ctx, dfs, func() {
		cancel(nil)
		nodes.Wait()
		if dfs != nil {
			closing.Go(func() { dfs.Close() })
		}
	}}, err
}

// await waits until the cluster's status meets a condition.
func (m *machineRoom) await(condition func(*rpc.ClusterStatus) bool) error {
	for ; m.Err() == nil; time.Sleep(2 * time.Millisecond) {
		if status, err := m.dfs.Admin().Status(m, &rpc.Empty{}); err == nil && condition(status) {
			return nil
		}
	}
	return context.Cause(m)
}

func (m *machineRoom) awaitDatanodes() error {
	return m.await(func(status *rpc.ClusterStatus) bool {
		absent := func(node *rpc.DatanodeStatus) bool { return node.State != "live" || node.CapacityBytes == 0 }
		return len(status.Datanodes) == len(roomFolders)-1 && !slices.ContainsFunc(status.Datanodes, absent)
	})
}

// change sets an attribute, and waits until the datanodes hold so many replicas and shards.
func (m *machineRoom) change(name, attribute, value string, copies uint64) error {
	if err := m.dfs.SetXattr(m, name, attribute, []byte(value)); err != nil {
		return err
	}
	return m.await(func(status *rpc.ClusterStatus) bool {
		var held uint64
		for _, node := range status.Datanodes {
			held += node.Disks[0].Replicas
		}
		return held == copies && status.Health.Converting+status.Health.Tasks == 0
	})
}

func (m *machineRoom) add(name string, data []byte) error {
	file, err := m.dfs.OpenFile(m, name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

// tree is the files of the root, by name.
type tree map[string][]byte

func (m *machineRoom) readTree() (tree, error) {
	files := tree{}
	entries, err := m.dfs.ReadDir(m, "/")
	for i := 0; i < len(entries) && err == nil; i++ {
		files[entries[i].Name()], err = m.dfs.ReadFile(m, "/"+entries[i].Name())
	}
	return files, err
}

// powerStep is a change, and the tree once it is acknowledged.
type powerStep struct {
	do    func(m *machineRoom) error
	after tree
}

func powerSteps() []powerStep {
	data := randomBytes(seeded(1), 300*kiB)
	small, longer, cut := data[:5000], data[:5100], data[:280*kiB+1]
	return []powerStep{
		{(*machineRoom).awaitDatanodes, tree{}},
		{func(m *machineRoom) error { return m.add("/a", small) }, tree{"a": small}},
		{func(m *machineRoom) error { return m.add("/a", longer[len(small):]) }, tree{"a": longer}},
		{func(m *machineRoom) error { return m.add("/b", data) }, tree{"a": longer, "b": data}},
		{func(m *machineRoom) error { return m.dfs.Rename(m, "/a", "/c") }, tree{"c": longer, "b": data}},
		{func(m *machineRoom) error {
			_, err := m.dfs.Admin().Checkpoint(m, &rpc.Empty{})
			return err
		}, tree{"c": longer, "b": data}},
		{func(m *machineRoom) error { return m.change("/c", "user.dfs.replication", "1", 1+3) }, tree{"c": longer, "b": data}},
		{func(m *machineRoom) error { return m.change("/c", "user.dfs.replication", "2", 2+3) }, tree{"c": longer, "b": data}},
		{func(m *machineRoom) error { return m.change("/b", "user.dfs.ec", "rs-3-2", 2+5) }, tree{"c": longer, "b": data}},
		{func(m *machineRoom) error { return m.dfs.Truncate(m, "/b", int64(len(cut))) }, tree{"c": longer, "b": cut}},
		{func(m *machineRoom) error { return m.dfs.Remove(m, "/c") }, tree{"b": cut}},
	}
}

// check returns an error unless a tree lies between two others.
func (got tree) check(before, after tree) error {
	names := func(t tree) []string { return slices.Sorted(maps.Keys(t)) }
	if !slices.Equal(names(got), names(before)) && !slices.Equal(names(got), names(after)) {
		return fmt.Errorf("the files are %v, not %v or %v", names(got), names(before), names(after))
	}
	for name, data := range got {
		if err := (versions{before[name], after[name]}).check(data); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// cutPower runs the steps on a new cluster until the nth change to its disk. It
// returns the last tree that was acknowledged, and the one that was on its way.
func cutPower(disk *faultdisk.FS, n int, steps []powerStep) (before, after tree, err error) {
	powered, cut := context.WithTimeout(ctx, cluster.Patience)
	disk.CutAt(n)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for !disk.Down() && powered.Err() == nil {
			time.Sleep(2 * time.Millisecond)
		}
		cut()
	})
	defer watcher.Wait()
	defer cut()
	room, err := powerOn(powered, disk)
	defer room.stop()
	for i := 0; i < len(steps) && err == nil; i++ {
		after = steps[i].after
		if err = steps[i].do(room); err == nil {
			before = after
		}
	}
	if disk.Down() {
		err = nil
	}
	return before, after, err
}

// recoverPower starts every node again, and checks what they hold.
func recoverPower(disk *faultdisk.FS, before, after tree) error {
	patient, cancel := context.WithTimeout(ctx, cluster.Patience)
	defer cancel()
	room, err := powerOn(patient, disk)
	defer room.stop()
	if err != nil {
		return err
	}
	if err := room.awaitDatanodes(); err != nil {
		return fmt.Errorf("waiting for every node and disk: %w", err)
	}
	got, err := room.readTree()
	if err != nil {
		return err
	}
	return errors.Join(got.check(before, after), room.add("/new", []byte("it takes writes")))
}

// TestPowerCutOfEveryNode covers the first start, writes, a checkpoint,
// trimming, copying and coding.
func TestPowerCutOfEveryNode(t *testing.T) {
	t.Parallel()
	steps := powerSteps()
	var next atomic.Int64
	var finished atomic.Bool
	var rooms sync.WaitGroup
	for range 10 { // they mostly wait
		rooms.Go(func() {
			for !finished.Load() && !t.Failed() {
				n := int(next.Add(1)-1)**stride + int(*seed)%*stride + 1
				disk := faultdisk.New(uint64(n), roomFolders...)
				before, after, err := cutPower(disk, n, steps)
				if !disk.Down() {
					finished.Store(true)
				}
				if err := errors.Join(err, recoverPower(disk.PowerCut(), before, after)); err != nil {
					t.Errorf("power cut at operation %d: %v", n, err)
				}
			}
		})
	}
	rooms.Wait()
	closing.Wait()
	t.Logf("%d power cuts", next.Load())
}
