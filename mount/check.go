package mount

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"

	"dfs/fuseops/kernel/notifier"
)

const fuseDevice = "/dev/fuse"

// Check says why Run could not mount on a folder, and touches nothing. A missing
// folder and a dead dfs mount are no obstacle.
func Check(mountPoint string) error {
	_, _, err := inspect(mountPoint)
	return err
}

// inspect returns the real path of the mount point, and whether a dead mount of
// ours lies on it.
func inspect(mountPoint string) (dir string, dead bool, err error) {
	if err := checkDevice(fuseDevice); err != nil {
		return "", false, err
	}
	if !privileged() {
		if _, err := fusermount(); err != nil {
			return "", false, err
		}
	}
	if dir, err = resolve(mountPoint); err != nil {
		return "", false, err
	}
	top, err := mountOver(dir)
	if err != nil {
		return "", false, err
	}
	switch {
	case top.Mountpoint != dir || top.FSType == "autofs":
		return dir, false, checkFolder(dir)
	case top.FSType != fsType:
		return "", false, fmt.Errorf("%s is busy, as %s (%s) is mounted there: unmount it, or choose another folder", dir, top.Source, top.FSType)
	}
	if notifier.Stuck(connectionOf(top)) {
		return dir, true, nil
	}
	if _, err := describe(dir); errors.Is(err, unix.ENOTCONN) || errors.Is(err, unix.ECONNABORTED) {
		return dir, true, nil
	}
	return "", false, fmt.Errorf("%s is busy, as dfs is already mounted there: run `umount %s`, or choose another folder", dir, dir)
}

func privileged() bool { return os.Geteuid() == 0 }

func checkDevice(device string) error {
	switch err := unix.Access(device, unix.R_OK|unix.W_OK); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s is missing: run `modprobe fuse` as root, or start the container with `--device %[1]s`", device)
	case err != nil:
		return fmt.Errorf("cannot open %s (%w): run `chmod 666 %[1]s` as root, or mount as root", device, err)
	}
	return nil
}

// fusermount finds the setuid program that mounts for ordinary users.
func fusermount() (string, error) {
	for _, name := range []string{"fusermount3", "/bin/fusermount3", "fusermount", "/bin/fusermount"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("fusermount3 is missing, and only root can mount without it: install the fuse3 package")
}

// checkFolder makes sure that dir is a folder that the user may mount on, or can be made.
func checkFolder(dir string) error {
	info, err := os.Stat(dir)
	for errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		dir = filepath.Dir(dir)
		info, err = os.Stat(dir)
	}
	switch {
	case err != nil:
		return fmt.Errorf("cannot reach the mount point (%w): choose another folder", err)
	case !info.IsDir():
		return fmt.Errorf("%s is not a folder: choose another mount point", dir)
	case !privileged() && unix.Access(dir, unix.W_OK) != nil:
		return fmt.Errorf("you may not write to %s: mount on a folder of your own, or as root", dir)
	}
	return nil
}
