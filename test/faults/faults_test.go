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
	"regexp"
	"slices"
	"strings"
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

// put writes random files of a size through the mount, and returns what checks them.
func (r *rig) put(size int, names ...string) (check func()) {
	r.t.Helper()
	files, random := tree{}, seeded(uint64(size))
	for _, name := range names {
		files[name] = randomBytes(random, size)
		r.must(writeFile(filepath.Join(r.Mount, name), files[name]))
	}
	return func() {
		r.t.Helper()
		for name, want := range files {
			r.expect(name, want)
		}
	}
}

// expect reads a file from the datanodes, past any cache.
func (r *rig) expect(name string, want []byte) {
	r.t.Helper()
	patient, cancel := context.WithTimeout(ctx, cluster.Patience)
	defer cancel()
	got, err := r.dfs.ReadFile(patient, "/"+name)
	r.must(err)
	if err := (versions{want}).check(got); err != nil {
		r.t.Fatalf("%s: %v", name, err)
	}
}

// holders returns the datanodes that hold a file's first block.
func (r *rig) holders(name string) (names []string) {
	r.t.Helper()
	blocks, err := r.dfs.GetXattr(ctx, "/"+name, "user.dfs.blocks")
	r.must(err)
	first, _, _ := strings.Cut(string(blocks), "\n")
	return regexp.MustCompile(`dn\d+`).FindAllString(first, -1)
}

// copied returns how many bytes repair has copied under this leader.
func (r *rig) copied() (bytes uint64) {
	r.t.Helper()
	r.WaitFor("the leader to answer", func() bool {
		status, err := r.dfs.Admin().Status(ctx, &rpc.Empty{})
		bytes = status.GetHealth().GetCopiedBytes()
		return err == nil
	})
	return bytes
}

// says fails the test unless some output has every one of the phrases.
func (r *rig) says(output string, phrases ...string) {
	r.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(output, phrase) {
			r.t.Fatalf("%q is not in:\n%s", phrase, output)
		}
	}
}

// waitForAdvice waits until dfs status has a problem that is put in these words.
func (r *rig) waitForAdvice(phrase string) {
	r.t.Helper()
	r.WaitForStatus(phrase, func(s health.Status) bool {
		return slices.ContainsFunc(s.Health.Problems, func(p health.Problem) bool { return strings.Contains(p.What+". "+p.Advice, phrase) })
	})
}

func (r *rig) fails(err error, want syscall.Errno) {
	r.t.Helper()
	if !errors.Is(err, want) {
		r.t.Fatalf("got %v, want %v", err, want)
	}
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

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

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
