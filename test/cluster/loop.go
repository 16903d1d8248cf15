package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// FileSystem is a kind of file system that a Disk can have.
type FileSystem string

// The file systems. Only XFS takes sectors that are larger than a page of memory.
const (
	Ext4 FileSystem = "ext4"
	XFS  FileSystem = "xfs"
)

// DiskOptions describes a Disk. The zero value is 2 GiB of ext4 with sectors of 512 bytes.
type DiskOptions struct {
	FileSystem FileSystem
	// Size is in bytes. Only what is written takes room. XFS needs at least 300 MiB.
	Size int64
	// SectorSize is what O_DIRECT must be aligned to: a power of two, up to 16 KiB.
	SectorSize uint32
}

// Disk is a real file system on a loop device. The janitor thaws and removes it.
type Disk struct {
	// Dir is the mount point.
	Dir string

	cluster     *Cluster
	stopSlowing func() // nil unless the disk is slow
}

// NewDisk mounts an empty disk on a folder below the cluster's Dir, and makes the folder if need be.
func (c *Cluster) NewDisk(dir string, options DiskOptions) *Disk {
	c.t.Helper()
	if !strings.HasPrefix(dir, c.Dir+"/") {
		c.t.Fatalf("%s is not in %s, so nothing would remove its disk", dir, c.Dir)
	}
	image, err := os.CreateTemp(c.Dir, "disk-*.img")
	c.must(err)
	defer image.Close()
	c.must(os.Remove(image.Name())) // the loop device keeps it open
	c.must(image.Truncate(cmp.Or(options.Size, 2<<30)))
	device, err := attachLoop(image, cmp.Or(options.SectorSize, 512))
	c.must(err)
	defer device.Close()

	kind, blockSize := cmp.Or(options.FileSystem, Ext4), max(options.SectorSize, 4096)
	flags := map[FileSystem]string{
		Ext4: fmt.Sprint("-m 0 -E lazy_journal_init=1 -J size=16 -b ", blockSize),
		XFS:  fmt.Sprint("-b size=", blockSize),
	}
	c.Shell(fmt.Sprintf("PATH=$PATH:/usr/sbin:/sbin mkfs.%s -q %s %s", kind, flags[kind], device.Name()))
	c.must(os.MkdirAll(dir, 0o755))
	c.must(unix.Mount(device.Name(), dir, string(kind), unix.MS_NOATIME, map[FileSystem]string{Ext4: "noinit_itable"}[kind]))
	c.must(os.RemoveAll(dir + "/lost+found"))
	disk := &Disk{Dir: dir, cluster: c}
	c.t.Cleanup(disk.endSlowing)
	return disk
}

// MoveToDisk puts a folder, such as that of a node that is not running, on a new disk under the same path.
func (c *Cluster) MoveToDisk(dir string, options DiskOptions) *Disk {
	c.t.Helper()
	old := dir + ".moving"
	c.must(os.Rename(dir, old))
	disk := c.NewDisk(dir, options)
	c.Run("cp", "-a", old+"/.", dir)
	c.must(os.RemoveAll(old))
	return disk
}

// attachLoop returns a loop device that the kernel frees when it is neither open nor mounted.
func attachLoop(image *os.File, sectorSize uint32) (*os.File, error) {
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		return nil, err
	}
	defer control.Close()
	settings := unix.LoopConfig{Fd: uint32(image.Fd()), Size: sectorSize, Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	for range 100 {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, fmt.Errorf("finding a free loop device: %w", err)
		}
		device, err := os.OpenFile(fmt.Sprint("/dev/loop", number), os.O_RDWR, 0)
		if err != nil {
			return nil, err
		}
		if err = unix.IoctlLoopConfigure(int(device.Fd()), &settings); err == nil {
			return device, nil
		}
		_ = device.Close()
		if !errors.Is(err, unix.EBUSY) { // EBUSY: another test took it first
			return nil, fmt.Errorf("setting up %s: %w", device.Name(), err)
		}
	}
	return nil, errors.New("every free loop device was taken by another process")
}

// Freeze is fsfreeze: every change to the disk blocks until Thaw, and reads go on.
// A process that is blocked in this way cannot be paused or killed before Thaw.
func (d *Disk) Freeze() {
	d.cluster.t.Helper()
	d.endSlowing()
	d.cluster.must(d.cluster.janitor.freeze(d.Dir))
}

// Slow makes changes to the disk wait for up to delay, until Thaw. It freezes the
// disk again and again, and between two freezes little more than the waiting calls gets through.
func (d *Disk) Slow(delay time.Duration) {
	d.cluster.t.Helper()
	d.Freeze()
	ctx, cancel := context.WithCancel(context.Background())
	var slowing sync.WaitGroup
	slowing.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(delay):
			}
			err := thaw(d.Dir)
			time.Sleep(time.Millisecond) // for the waiting calls to wake
			if err = errors.Join(err, d.cluster.janitor.freeze(d.Dir)); err != nil {
				d.cluster.t.Errorf("slowing a disk: %v", err)
				return
			}
		}
	})
	d.stopSlowing = func() {
		cancel()
		slowing.Wait()
	}
}

// Thaw undoes Freeze and Slow.
func (d *Disk) Thaw() {
	d.cluster.t.Helper()
	d.endSlowing()
	d.cluster.must(thaw(d.Dir))
}

func (d *Disk) endSlowing() {
	if d.stopSlowing != nil {
		d.stopSlowing()
		d.stopSlowing = nil
	}
}

// The requests FIFREEZE and FITHAW of linux/fs.h.
const (
	freezeRequest = 0xC0045877
	thawRequest   = 0xC0045878
)

// freeze freezes a Disk, unless the sweep has begun: nothing would thaw it then.
func (j *janitor) freeze(dir string) error {
	j.freezing.RLock()
	defer j.freezing.RUnlock()
	if j.swept.Load() {
		return errors.New("the cluster has been stopped")
	}
	return askDisk(dir, freezeRequest, unix.EBUSY)
}

func thaw(dir string) error { return askDisk(dir, thawRequest, unix.EINVAL) }

// askDisk freezes or thaws. The kernel answers with the error already if there is nothing to do.
func askDisk(dir string, request uint, already unix.Errno) error {
	root, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	// The request acts on the whole file system, so a plain folder would freeze the machine's own disk.
	if mounted, err := mountinfo.Mounted(dir); !mounted {
		return errors.Join(fmt.Errorf("%s is not a mounted disk", dir), err)
	}
	if err := unix.IoctlSetInt(int(root.Fd()), request, 0); err != nil && !errors.Is(err, already) {
		return fmt.Errorf("freezing or thawing %s: %w", dir, err)
	}
	return nil
}

func isLoopDisk(mount *mountinfo.Info) bool {
	return strings.HasPrefix(mount.Source, "/dev/loop") && mount.Root == "/"
}

// thawAll thaws every Disk under dir.
func thawAll(dir string) {
	mounts, _ := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
	for _, mount := range mounts {
		if isLoopDisk(mount) {
			_ = thaw(mount.Mountpoint)
		}
	}
}
