// Package faults shows that a cluster heals itself and loses nothing. Its tests
// kill, pause, corrupt and fill real processes and disks, under real mounts.
package faults

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"dfs/client"
	"dfs/internal/health"
	"dfs/internal/settings"
	"dfs/rpc"
	"dfs/test/cluster"
)

const (
	kiB = 1 << 10
	miB = 1 << 20
)

var ctx = context.Background()

// rig is a cluster, with a client that no fault touches.
type rig struct {
	*cluster.Cluster
	t   testing.TB
	dfs *client.Client
}

// start returns a cluster with small blocks, unless the options say otherwise.
func start(t testing.TB, options cluster.Options) *rig {
	t.Helper()
	options.Settings = append([]string{"block_size=1MiB", "heartbeat_interval=250ms"}, options.Settings...)
	c := cluster.Start(t, options)
	return &rig{Cluster: c, t: t, dfs: c.Client()}
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// set changes settings, also across a failover.
func (r *rig) set(assignments ...string) {
	r.t.Helper()
	values, err := settings.Parse(assignments)
	r.must(err)
	r.WaitFor("the settings to be taken", func() bool {
		_, err := r.dfs.Admin().SetSettings(ctx, &rpc.SettingsChange{Settings: values})
		return err == nil
	})
}

// status is Cluster.Status without the cost of a process.
func (r *rig) status() (status health.Status) {
	r.t.Helper()
	r.WaitForStatus("a leader", func(s health.Status) bool {
		status = s
		return true
	})
	return status
}

// waitUntilEmpty waits until the datanodes hold nothing, by their own word and on their disks.
func (r *rig) waitUntilEmpty() {
	r.t.Helper()
	r.WaitForStatus("the datanodes to hold nothing", func(s health.Status) bool {
		left := s.Blocks + s.UsedBytes + s.UnknownReplicas
		for _, node := range s.Datanodes {
			for _, disk := range node.Disks {
				left += disk.Replicas
			}
		}
		return left == 0
	})
	for _, node := range r.status().Datanodes {
		for _, disk := range node.Disks {
			r.WaitFor("the space of "+disk.Path+" to come back", func() bool {
				return len(largeReplicas(disk.Path)) == 0 && sizeOf(packs(disk.Path)) <= idlePacks
			})
		}
	}
}

func randomBytes(random *rand.Rand, length int) []byte {
	var seed [32]byte
	for i := range seed {
		seed[i] = byte(random.Uint32())
	}
	data := make([]byte, length)
	_, _ = rand.NewChaCha8(seed).Read(data)
	return data
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

// open is os.OpenFile without Go's poller. That would ask a paused mount a
// question during which the runtime cannot collect garbage, or end the pause.
func open(path string, flag int) (*os.File, error) {
	fd, err := syscall.Open(path, flag|syscall.O_CLOEXEC, 0o644)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

func readFile(path ...string) ([]byte, error) {
	file, err := open(filepath.Join(path...), os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

func writeFile(path string, data []byte) error {
	file, err := open(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}
