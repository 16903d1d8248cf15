package mount

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"dfs/fuseops"
)

const (
	subtype = "dfs"
	fsType  = "fuse." + subtype

	// readaheadKiB keeps two full-sized reads in flight. Only root can raise the
	// kernel's default of 128.
	readaheadKiB = "2048"
)

// attachment is a mount that is being served.
type attachment struct {
	info   *mountinfo.Info
	served chan struct{} // closed when the kernel has let go
}

// attach mounts the file system on dir and starts to serve it.
func attach(files *fuseops.FS, dir string, config Config) (*attachment, error) {
	options := files.MountOptions()
	options.Name, options.FsName = subtype, cmp.Or(config.Source, subtype)
	options.AllowOther = config.Options.AllowOther
	bits, names := config.Options.flags()
	options.Options = append(options.Options, names...)

	target := dir
	if privileged() {
		device, err := mountAsRoot(dir, options, bits)
		if err != nil {
			return nil, err
		}
		target = fmt.Sprintf("/dev/fd/%d", device)
	}
	server, err := fuse.NewServer(files, target, options)
	if err != nil && privileged() {
		return nil, errors.Join(fmt.Errorf("cannot serve the mount on %s: %w", dir, err), unmount(dir))
	}
	if err != nil {
		return nil, fmt.Errorf("fusermount3 would not mount on %s: do what it says above, or mount as root", dir)
	}
	mounted := &attachment{served: make(chan struct{})}
	go func() {
		defer close(mounted.served)
		server.Serve()
	}()
	if mounted.info, err = mountOver(dir); err != nil {
		return nil, errors.Join(err, unmount(dir))
	}
	readahead := fmt.Sprintf("/sys/class/bdi/%d:%d/read_ahead_kb", mounted.info.Major, mounted.info.Minor)
	if err := os.WriteFile(readahead, []byte(readaheadKiB), 0); err != nil {
		config.Logger.Debug("the kernel's readahead stays at its default", "error", err)
	}
	return mounted, nil
}

// mountAsRoot needs no fusermount3, and returns the descriptor to serve. go-fuse's
// DirectMount would leak that to children, which would keep a dead mount hanging.
func mountAsRoot(dir string, options *fuse.MountOptions, flags uintptr) (int, error) {
	device, err := unix.Open(fuseDevice, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("cannot open %s (%w): run `modprobe fuse`, or start the container with `--device %[1]s`", fuseDevice, err)
	}
	data := fmt.Sprintf("fd=%d,rootmode=%o,user_id=0,group_id=%d,max_read=%d,allow_other,default_permissions",
		device, unix.S_IFDIR, os.Getegid(), options.MaxWrite)
	err = unix.Mount(options.FsName, dir, fsType, flags, data)
	if errors.Is(err, os.ErrPermission) {
		err = fmt.Errorf("%w: in a container, add `--cap-add SYS_ADMIN`", err)
	}
	if err != nil {
		return 0, errors.Join(fmt.Errorf("cannot mount on %s: %w", dir, err), unix.Close(device))
	}
	return device, nil
}

// detach removes the mount and cuts off the programs that still use it. Where
// the kernel does not let this user cut them off, the end of the process does.
func (a *attachment) detach() error {
	top, err := mountOver(a.info.Mountpoint)
	if err != nil {
		return err
	}
	// After an `umount -l`, what lies there now is somebody else's.
	if top.Major == a.info.Major && top.Minor == a.info.Minor {
		if err := unmount(top.Mountpoint); err != nil {
			return fmt.Errorf("cannot unmount %s (%w): run `umount -l %[1]s` as root", top.Mountpoint, err)
		}
	}
	return nil
}

// unmount removes a mount, even one that is busy or dead.
func unmount(dir string) error {
	if privileged() {
		return unix.Unmount(dir, unix.MNT_FORCE|unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	}
	program, err := fusermount()
	if err != nil {
		return err
	}
	if output, err := exec.Command(program, "-u", "-z", "--", dir).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w", bytes.TrimSpace(output), err)
	}
	return nil
}
