package mount

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"dfs/fuseops"
	"dfs/fuseops/kernel"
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
	mount := mountAsUser
	if privileged() {
		mount = mountAsRoot
	}
	device, err := mount(dir, cmp.Or(config.Source, subtype), config.Options)
	if err != nil {
		return nil, err
	}
	mounted, ready := &attachment{served: make(chan struct{})}, make(chan struct{})
	if mounted.info, err = mountOver(dir); err != nil {
		return nil, errors.Join(err, unix.Close(device), unmount(dir))
	}
	go func() {
		files.Serve(device, connectionOf(mounted.info), func() { close(ready) })
		close(mounted.served)
	}()
	<-ready
	readahead := "/sys/class/bdi/" + connectionOf(mounted.info) + "/read_ahead_kb"
	if err := os.WriteFile(readahead, []byte(readaheadKiB), 0); err != nil {
		config.Logger.Debug("the kernel's readahead stays at its default", "error", err)
	}
	return mounted, nil
}

// connectionOf returns the device number by which the kernel knows a mount.
func connectionOf(mount *mountinfo.Info) string {
	return fmt.Sprintf("%d:%d", mount.Major, mount.Minor)
}

// commonOptions are for the kernel, whoever mounts.
var commonOptions = fmt.Sprintf("max_read=%d,default_permissions", kernel.MaxTransfer)

// mountAsUser has fusermount3 mount, and returns the descriptor that it sends back.
func mountAsUser(dir, source string, options Options) (int, error) {
	program, err := fusermount()
	if err != nil {
		return 0, err
	}
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	ours, theirs := os.NewFile(uintptr(sockets[0]), program), os.NewFile(uintptr(sockets[1]), program)
	defer ours.Close()
	defer theirs.Close()

	_, names := options.flags()
	names = append(names, options.labelList()...)
	names = append(names, commonOptions, "subtype="+subtype, "fsname="+strings.NewReplacer(`\`, `\\`, `,`, `\,`).Replace(source))
	if options.AllowOther {
		names = append(names, "allow_other")
	}
	command := exec.Command(program, "-o", strings.Join(names, ","), "--", dir)
	command.Env, command.ExtraFiles = []string{"_FUSE_COMMFD=3"}, []*os.File{theirs}
	if output, err := command.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("fusermount3 would not mount on %s (%s): do what it says, or mount as root", dir, cmp.Or(string(bytes.TrimSpace(output)), err.Error()))
	}
	device, err := receiveDescriptor(sockets[0])
	if err != nil {
		return 0, errors.Join(fmt.Errorf("fusermount3 did not hand over the mount on %s: %w", dir, err), unmount(dir))
	}
	return device, nil
}

func receiveDescriptor(socket int) (int, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(socket, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC|unix.MSG_DONTWAIT)
	if err != nil {
		return 0, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) == 0 {
		return 0, unix.EBADMSG
	}
	descriptors, err := unix.ParseUnixRights(&messages[0])
	if err != nil || len(descriptors) == 0 {
		return 0, unix.EBADMSG
	}
	return descriptors[0], nil
}

// mountAsRoot needs no fusermount3. Children must not inherit the descriptor that
// it returns: they would keep a dead mount hanging.
func mountAsRoot(dir, source string, options Options) (int, error) {
	device, err := unix.Open(fuseDevice, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("cannot open %s (%w): run `modprobe fuse`, or start the container with `--device %[1]s`", fuseDevice, err)
	}
	flags, _ := options.flags()
	data := fmt.Sprintf("fd=%d,rootmode=%o,user_id=0,group_id=%d,allow_other,%s", device, unix.S_IFDIR, os.Getegid(), commonOptions)
	err = unix.Mount(source, dir, fsType, flags, strings.Join(append(options.labelList(), data), ","))
	if errors.Is(err, unix.EINVAL) && len(options.labelList()) > 0 {
		err = fmt.Errorf("%w: check that SELinux is on, and knows %s", err, strings.Join(options.labelList(), ","))
	}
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

// removeDead removes a dead mount, and fails the calls that still wait for it. Root's
// unmount does both. Other users need the kernel's control files, which may be absent.
func removeDead(dir string) error {
	if top, err := mountOver(dir); err == nil && !privileged() {
		_ = os.WriteFile(fmt.Sprintf("/sys/fs/fuse/connections/%d/abort", top.Minor), []byte("1"), 0)
	}
	return unmount(dir)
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
