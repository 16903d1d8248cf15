package mount

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/pkg/xattr"
	"golang.org/x/sys/unix"

	"dfs/fuseops"
)

// Remount gives a live mount the flags of some options. Fixed has those that are asked for
// too, and that only a new mount can take, as in Config. The mount must already have them.
func Remount(mountPoint string, options Options, fixed []string) error {
	dir, err := resolve(mountPoint)
	if err != nil {
		return err
	}
	top, err := mountOver(dir)
	if err != nil {
		return err
	}
	if top.Mountpoint != dir || top.FSType != fsType {
		return fmt.Errorf("dfs is not mounted on %s: leave remount out", dir)
	}
	has, _ := xattr.Get(dir, fuseops.OptionsXattr) // a mount of an older version has none
	for _, option := range fixed {
		if !slices.Contains(SplitOptions(string(has)), option) {
			return fmt.Errorf("a remount cannot set %s: unmount %s, and mount it again", option, dir)
		}
	}
	flags, _ := options.flags()
	switch err := unix.Mount("", dir, "", flags|unix.MS_REMOUNT, strings.Join(options.labelList(), ",")); {
	case errors.Is(err, unix.EBUSY):
		return fmt.Errorf("%s has files that are open for writing: `fuser -m %[1]s` names their programs", dir)
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("only root can remount %s: unmount it, and mount it again", dir)
	case err != nil:
		return fmt.Errorf("cannot remount %s: %w", dir, err)
	}
	return nil
}

// EnterNamespace moves the calling goroutine, for good, into a mount namespace. The processes that it starts are there too.
func EnterNamespace(path string) error {
	namespace, err := os.Open(path)
	if err != nil {
		return err
	}
	defer namespace.Close()
	runtime.LockOSThread()
	if err = unix.Unshare(unix.CLONE_FS); err == nil { // threads that share a root cannot move
		err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNS)
	}
	if err != nil {
		return fmt.Errorf("cannot enter the mount namespace %s: %w", path, err)
	}
	return nil
}
