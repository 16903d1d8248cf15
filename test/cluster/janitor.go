package cluster

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"

	"dfs/internal/child"
	"dfs/internal/config"
)

// The janitor is the test binary run again, with this variable naming a cluster's
// folder. It reads a line for each process group that the test starts, and its
// negative once that has ended. When the test is over or gone, it sweeps.
const janitorVariable = "DFS_TEST_JANITOR"

func init() {
	dir := os.Getenv(janitorVariable)
	if dir == "" {
		return
	}
	if err := sweep(dir, followGroups()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

type janitor struct {
	command *exec.Cmd
	input   io.WriteCloser
	output  bytes.Buffer
	swept   atomic.Bool
	// freezing is held for reading while a disk is being frozen, so that the sweep comes after it.
	freezing sync.RWMutex
}

func startJanitor(dir string) (*janitor, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	j := &janitor{command: exec.Command(program)}
	j.command.Env = append(os.Environ(), janitorVariable+"="+dir)
	j.command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	j.command.Stderr = &j.output
	if j.input, err = j.command.StdinPipe(); err != nil {
		return nil, err
	}
	return j, j.command.Start()
}

// start starts a command as a process group that the janitor knows.
func (j *janitor) start(command *exec.Cmd) error {
	if j.swept.Load() {
		return errors.New("the cluster has been stopped")
	}
	if err := command.Start(); err != nil {
		return err
	}
	fmt.Fprintln(j.input, command.Process.Pid)
	return nil
}

// wait waits for a command. Its group stays known if it has left others running.
func (j *janitor) wait(command *exec.Cmd) error {
	err := command.Wait()
	if syscall.Kill(-command.Process.Pid, 0) != nil {
		fmt.Fprintln(j.input, -command.Process.Pid)
	}
	return err
}

func (j *janitor) sweep() error {
	j.freezing.Lock()
	j.swept.Store(true)
	j.freezing.Unlock()
	_ = j.input.Close()
	if err := j.command.Wait(); err != nil {
		return fmt.Errorf("%w: %s", err, &j.output)
	}
	return nil
}

// followGroups returns the process groups that are left when the test ends. A
// killed test with a thread stuck in a mount never closes its pipe, so it also
// looks at the process.
func followGroups() map[int]bool {
	lines := make(chan int)
	go func() {
		defer close(lines)
		for input := bufio.NewScanner(os.Stdin); input.Scan(); {
			group, _ := strconv.Atoi(input.Text())
			lines <- group
		}
	}()
	test, groups := os.Getppid(), map[int]bool{}
	for {
		select {
		case group, open := <-lines:
			if !open {
				return groups
			}
			if group > 1 {
				groups[group] = true
			}
			delete(groups, -group)
		case <-time.After(time.Second):
			if child.Exited(test) {
				return groups
			}
		}
	}
}

func sweep(dir string, groups map[int]bool) (err error) {
	for group := range groups {
		_ = syscall.Kill(-group, syscall.SIGKILL)
	}
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		thawAll(dir) // first: a frozen disk keeps its processes alive, and stays frozen when it is unmounted
		holders := lockHolders(dir)
		for _, pid := range holders {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		if err = unmountAll(dir); err == nil && len(holders) > 0 {
			err = fmt.Errorf("processes %v will not end", holders)
		}
		if err == nil {
			if err = os.RemoveAll(dir); err == nil {
				return nil
			}
		}
	}
	return err
}

// lockHolders returns the processes that run from folders under dir. It never
// looks into a mount of dfs.
func lockHolders(dir string) (pids []int) {
	mounts := map[string]bool{}
	found, _ := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
	for _, mount := range found {
		mounts[mount.Mountpoint] = mount.FSType != "tmpfs" && !isLoopDisk(mount)
	}
	_ = filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return nil
		}
		if mounts[path] {
			return filepath.SkipDir
		}
		if pid := config.Pid(path); pid > 1 && config.InUse(path) && !child.Exited(pid) {
			pids = append(pids, pid)
		}
		if _, err := os.Lstat(filepath.Join(path, config.NodeName)); err == nil {
			return filepath.SkipDir
		}
		return nil
	})
	return pids
}

// unmountAll forces, which fails every call that is stuck in a mount.
func unmountAll(dir string) error {
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
	for _, mount := range mounts {
		if syscall.Unmount(mount.Mountpoint, syscall.MNT_FORCE|syscall.MNT_DETACH) != nil {
			_ = exec.Command("fusermount3", "-uz", mount.Mountpoint).Run()
		}
	}
	if err == nil && len(mounts) > 0 {
		return fmt.Errorf("%s is still mounted", mounts[0].Mountpoint) // until the next round says otherwise
	}
	return err
}
