package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"dfs/internal/config"
	"dfs/internal/health"
	"dfs/test/cluster"
)

// startOnSmallDisks returns a cluster whose three datanodes use one disk, or one
// each. Heartbeats are as rare as by default, so what the namenode knows is old.
func startOnSmallDisks(t *testing.T, count int, size int64) (r *rig, disks []string) {
	r = start(t, cluster.Options{Datanodes: 3, Settings: []string{"heartbeat_interval=3s"}})
	for i := range count {
		disks = append(disks, filepath.Join(r.Dir, "disks", fmt.Sprint(i)))
		r.mountDisk(disks[i], size)
	}
	folders := map[string][]string{}
	for i, name := range datanodes[:3] {
		folders[name] = []string{filepath.Join(disks[i%count], name)}
		r.must(os.Mkdir(folders[name][0], 0o700))
		r.configure(name, func(node *config.Node) { node.Disks = folders[name] })
	}
	for name, folder := range folders {
		r.waitForDisks(name, folder)
	}
	return r, disks
}

// appendAsAShell appends to a file, and says whether the open and the write
// succeeded. If they did, the close must too.
func (r *rig) appendAsAShell(path string, data []byte) bool {
	file, err := open(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND)
	if err == nil {
		_, err = file.Write(data)
		if lost := file.Close(); err == nil && lost != nil {
			r.t.Errorf("a write of %d bytes succeeded, and only the close said: %v", len(data), lost)
			return false
		}
	}
	if err != nil && !errors.Is(err, syscall.ENOSPC) {
		r.t.Errorf("got %v, want ENOSPC", err)
	}
	return err == nil
}

func TestEchoFailsWhenTheDatanodesFill(t *testing.T) {
	t.Parallel()
	r, _ := startOnSmallDisks(t, 3, 16*miB)
	// Each shell goes on until a write fails, so each meets the end of the space.
	r.Shell(`x=$(head -c 99999 /dev/zero | tr '\0' x)
		for shell in {1..16}; do
			(for ((i = 0; ; i++)); do echo "$x" > $M/$shell-$i || break; echo $shell-$i >> written; done) 2>> errors &
		done
		wait
		test $(grep -c 'No space left' errors) = 16
		test $(wc -l < written) -gt 50
		for name in $(< written); do echo "$x" | cmp - $M/$name; done`)
}

func TestNoWriteSucceedsWithoutRoomOnASharedDisk(t *testing.T) {
	t.Parallel()
	r, _ := startOnSmallDisks(t, 1, 256*miB)
	mounts := []string{r.Mount, r.NewMount().Dir}
	var writers sync.WaitGroup
	for i, size := range []int{100_000, 100_000, 300_000, 300_000, 2*miB + 1, 2*miB + 1, 5 * miB, 5 * miB} {
		writers.Go(func() { // the odd ones append to one file, and so reopen its blocks
			data, sizes := randomBytes(seeded(1), size), map[string]int{}
			for n := 0; ; n++ {
				path := filepath.Join(mounts[i/2%2], fmt.Sprint(i, "-", n*(1-i%2)))
				if !r.appendAsAShell(path, data) {
					break
				}
				sizes[path] += size
			}
			for path, want := range sizes {
				if got := sizeOf([]string{path}); got < int64(want) {
					t.Errorf("%s has %d bytes, after writes of %d succeeded", path, got, want)
				}
			}
		})
	}
	writers.Wait()
	r.WaitForStatus("the disk to have been used", func(s health.Status) bool { return s.UsedBytes > 128*miB })
}

func TestAcceptedWritesSurviveADiskThatAnotherProgramFills(t *testing.T) {
	t.Parallel()
	r, disks := startOnSmallDisks(t, 1, 320*miB)
	r.put(kiB, "first")()
	r.WaitFor("the datanodes to set space aside", func() bool {
		var space syscall.Statfs_t
		r.must(syscall.Statfs(disks[0], &space))
		return int64(space.Blocks-space.Bfree)*space.Bsize >= 3*20*miB
	})
	r.fill(disks[0])
	data, files := randomBytes(seeded(1), 2*miB+1), 0
	for ; r.appendAsAShell(filepath.Join(r.Mount, fmt.Sprint(files)), data); files++ {
		r.expect(fmt.Sprint(files), data)
	}

	r.must(resize(disks[0], 320*miB))
	r.WaitFor("writes to work again", func() bool { return r.appendAsAShell(filepath.Join(r.Mount, "last"), data) })
}

func TestFarFromFullAWriteWaitsForNoDatanode(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Datanodes: 3, Settings: []string{"heartbeat_interval=1m"}})
	r.put(kiB, "appended", "replaced")
	for _, name := range datanodes[:3] {
		r.Pause(name)
	}
	var files []*os.File
	for name, flag := range map[string]int{"new": os.O_CREATE, "appended": os.O_APPEND, "replaced": os.O_TRUNC} {
		file, err := open(filepath.Join(r.Mount, name), os.O_WRONLY|flag)
		r.must(err)
		_, err = file.Write(make([]byte, 100*kiB))
		r.must(err)
		files = append(files, file)
	}
	for _, name := range datanodes[:3] {
		r.Resume(name)
	}
	for _, file := range files {
		r.must(file.Close())
	}
}
