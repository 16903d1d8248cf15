package posix

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"dfs/test/cluster"
)

func TestReaders(t *testing.T) {
	c := startTwoMounts(t, cluster.Options{})
	c.run(t, "growing-file", readGrowingFile)

	c.run(t, "stat-during-close", statDuringClose)

	c.run(t, "walks-level-off", func(t *testing.T, dir folder) {
		// To the mount, the files of each snapshot are all new.
		c.shell(t, dir, "touch {1..1000}; for i in {1..50}; do dfs snapshot create . $i; done")
		var peaks []int
		for range 3 {
			c.shell(t, dir, "test $(find .snapshot -type f | wc -l) = 50000")
			peaks = append(peaks, peakMemory(t, c.Pid("mount")))
		}
		if peaks[2] > 2*peaks[0] || peaks[2] > 128<<20 {
			t.Errorf("the mount's peak after each walk: %v", peaks)
		}
	})

	c.run(t, "many-files-at-random", func(t *testing.T, dir folder) {
		const files, size = 500, 2 << 20
		c.shell(t, dir, "setfattr -n user.dfs.replication -v 1 .; setfattr -n user.dfs.trash -v off .")
		data, err := os.ReadFile(c.inputs + "/random")
		must(t, err)
		var opened []*os.File
		for i := range files {
			must(t, os.WriteFile(fmt.Sprint(dir.m, "/", i), data[i:i+size], 0o644))
			opened = append(opened, open(t, fmt.Sprint(dir.n, "/", i), os.O_RDONLY))
		}
		random, page := rand.New(rand.NewPCG(1, 1)), make([]byte, 4096)
		for range 10000 {
			i, at := random.IntN(files), random.IntN(size-len(page))
			_, err := opened[i].ReadAt(page, int64(at))
			must(t, err)
			if !bytes.Equal(page, data[i+at:][:len(page)]) {
				t.Fatalf("file %d is wrong at %d", i, at)
			}
		}
		peak := peakMemory(t, c.Pid(c.second.Name))
		t.Logf("the mount's peak is %d MiB", peak>>20)
		if peak > 512<<20 {
			t.Error("that is over 512 MiB")
		}
	})
}

// statDuringClose has replies about a file race with its commit and its close.
func statDuringClose(t *testing.T, dir folder) {
	for i := range 200 {
		name := fmt.Sprint(dir.m, "/", i)
		file := open(t, name, os.O_WRONLY|os.O_CREATE)
		_, err := file.WriteString("x")
		must(t, err)
		var group errgroup.Group
		for range 4 {
			group.Go(func() error {
				for range 10 {
					var stat unix.Statx_t
					if err := unix.Statx(unix.AT_FDCWD, name, unix.AT_STATX_FORCE_SYNC, unix.STATX_SIZE, &stat); err != nil || stat.Size != 1 {
						return errors.Join(err, fmt.Errorf("%s has size %d", name, stat.Size))
					}
				}
				return nil
			})
		}
		must(t, errors.Join(file.Close(), group.Wait()))
	}
}

func peakMemory(t *testing.T, pid int) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	must(t, err)
	kib, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	must(t, err)
	return kib << 10
}

// readGrowingFile has readers on both mounts, some of which keep the file open,
// chase a writer. No byte of the file is zero.
func readGrowingFile(t *testing.T, dir folder) {
	data := bytes.Repeat([]byte("0123456789\n"), 20000)
	writer := open(t, dir.m+"/f", os.O_WRONLY|os.O_CREATE)
	var synced atomic.Int64
	var done atomic.Bool
	var readers errgroup.Group
	for _, name := range []string{dir.m + "/f", dir.n + "/f"} {
		kept, buffer := open(t, name, os.O_RDONLY), make([]byte, len(data))
		readers.Go(func() error {
			for !done.Load() {
				from := max(synced.Load()-5000, 0)
				if n, _ := kept.ReadAt(buffer, from); !bytes.HasPrefix(data[from:], buffer[:n]) {
					return fmt.Errorf("an open descriptor of %s read wrong bytes", name)
				}
			}
			return nil
		})
		readers.Go(func() error {
			for !done.Load() {
				least := synced.Load()
				got, err := os.ReadFile(name)
				if err != nil {
					return err
				}
				if !bytes.HasPrefix(data, got) || int64(len(got)) < least {
					return fmt.Errorf("%s gave %d bytes (%d zeros) after %d were synced", name, len(got), bytes.Count(got, []byte{0}), least)
				}
			}
			return nil
		})
	}
	defer func() {
		done.Store(true)
		must(t, readers.Wait())
	}()
	for at := 0; at < len(data); {
		n, err := writer.Write(data[at:min(at+1+at%701, len(data))])
		must(t, err)
		must(t, writer.Sync())
		at += n
		synced.Store(int64(at))
	}
}
