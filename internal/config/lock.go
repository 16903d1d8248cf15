package config

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"dfs/internal/retry"

	"golang.org/x/sys/unix"
)

// PidName is the file that names the process which runs from a folder. It is for
// people and scripts. What keeps a second process out is a flock on the folder
// itself, which no crash can leave behind.
const PidName = "pid"

// LockFolder retries, because a process that was just killed keeps its locks until it has exited.
const (
	lockTimeout = time.Second
	lockPause   = 10 * time.Millisecond
)

// InUseError says that another process runs from a folder.
type InUseError struct {
	Dir string
	Pid int // 0 if it is not known
}

func (e *InUseError) Error() string {
	if e.Pid == 0 {
		return fmt.Sprintf("%s is in use by another dfs process: stop that one first, or use another folder", e.Dir)
	}
	return fmt.Sprintf("%s is in use by another dfs process (pid %d): stop that one first, or use another folder", e.Dir, e.Pid)
}

// Lock is an exclusive lock on a folder.
type Lock struct {
	// Folder holds the flock. A child that inherits it keeps the folder locked.
	Folder *os.File
}

// LockFolder locks a folder and writes its pid file, or fails with an
// InUseError and changes nothing.
func LockFolder(dir string) (*Lock, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	backoff := retry.Backoff{First: lockPause, Longest: lockPause, Limit: lockTimeout}
	for {
		err = unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) || backoff.Wait(context.Background(), err) != nil {
			break
		}
	}
	switch {
	case errors.Is(err, unix.EWOULDBLOCK):
		err = &InUseError{Dir: dir, Pid: Pid(dir)}
	case err != nil:
		err = &os.PathError{Op: "lock", Path: dir, Err: err}
	default:
		err = writePid(dir)
	}
	if err != nil {
		_ = folder.Close()
		return nil, err
	}
	return &Lock{Folder: folder}, nil
}

// writePid replaces the pid file atomically. On a full disk it leaves no file, and
// succeeds: a node must still start there, so that space can be freed.
func writePid(dir string) error {
	path := filepath.Join(dir, PidName)
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC|unix.O_NOFOLLOW, 0o644)
	if err == nil {
		_, err = fmt.Fprintln(file, os.Getpid())
		err = errors.Join(err, file.Close())
	}
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		_ = os.Remove(path + ".new")
		_ = os.Remove(path)
		return nil
	}
	if err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// Release removes the pid file and unlocks the folder.
func (l *Lock) Release() {
	_ = os.Remove(filepath.Join(l.Folder.Name(), PidName)) // a stale pid file does no harm
	_ = l.Folder.Close()
}

// InUse says whether a process has locked the folder.
func InUse(dir string) bool {
	folder, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer folder.Close()
	return errors.Is(unix.Flock(int(folder.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
}

// Pid returns what a folder's pid file says, or 0. It is stale unless the folder is InUse.
func Pid(dir string) int {
	text, _ := os.ReadFile(filepath.Join(dir, PidName))
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return max(pid, 0)
}
