package posix

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"dfs/mount"
	"dfs/test/cluster"
)

func mountsOn(t *testing.T, dir string) []*mountinfo.Info {
	t.Helper()
	mounts, err := mountinfo.GetMounts(func(info *mountinfo.Info) (skip, stop bool) { return info.Mountpoint != dir, false })
	must(t, err)
	return mounts
}

func TestMounting(t *testing.T) {
	c := startTwoMounts(t, cluster.Options{})

	c.run(t, "killed", func(t *testing.T, dir folder) {
		c.shell(t, dir, "cp $IN/random $N/f")
		c.Kill(c.second.Name)
		c.Run("cmp", c.inputs+"/random", dir.m+"/f")
		c.Restart(c.second.Name)
		c.Run("cmp", c.inputs+"/random", dir.n+"/f")
		if mounts := mountsOn(t, c.second.Dir); len(mounts) != 1 || mounts[0].FSType != "fuse.dfs" {
			t.Fatalf("the mount point has %v", mounts)
		}
	})

	c.run(t, "stopped-while-busy", func(t *testing.T, dir folder) {
		extra := c.NewMount()
		there := filepath.Join(extra.Dir, filepath.Base(dir.m))
		writer := c.Background("writer", c.Command("python3", "-c", `
import mmap, os, sys, time
os.chdir(sys.argv[1])
os.write(os.open("written", os.O_WRONLY | os.O_CREAT), b"written")
f = os.open("mapped", os.O_RDWR | os.O_CREAT)
os.ftruncate(f, 6)
m = mmap.mmap(f, 6)
m[:] = b"mapped"
print("ready", flush=True)
time.sleep(600)`, there))
		writer.WaitForLog("ready")
		extra.Signal(syscall.SIGTERM)
		must(t, extra.Wait())
		if mounts := mountsOn(t, extra.Dir); len(mounts) > 0 {
			t.Fatalf("%v is left", mounts)
		}
		wantContents(t, dir.m+"/written", "written")
		wantContents(t, dir.m+"/mapped", "mapped")
		writer.Kill()
	})

	c.run(t, "read-only", func(t *testing.T, dir folder) {
		must(t, os.WriteFile(dir.m+"/f", []byte("x"), 0o644))
		extra := c.NewMount("-o", "ro,_netdev,nofail,noatime")
		name := filepath.Join(extra.Dir, filepath.Base(dir.m), "f")
		wantContents(t, name, "x")
		wantErrno(t, "unlink", os.Remove(name), unix.EROFS)
		c.Run("umount", extra.Dir)
		must(t, extra.Wait())
	})

	c.run(t, "over-its-own-folder", func(t *testing.T, dir folder) {
		point := filepath.Join(c.Dir, "covered")
		must(t, os.Mkdir(point, 0o755))
		covering := c.Spawn("covering", "mount", point, "--folder", point)
		covering.WaitForLog("msg=serving")
		c.Run("mkdir", filepath.Join(point, filepath.Base(dir.m), "made"))
		covering.Signal(syscall.SIGTERM)
		must(t, covering.Wait())
	})

	c.run(t, "busy", func(t *testing.T, dir folder) {
		result := c.Try("dfs", "mount", c.Mount)
		if result.Status == 0 || !strings.Contains(result.Stderr, "already mounted") {
			t.Fatalf("got %+v", result)
		}
		must(t, os.WriteFile(dir.m+"/f", nil, 0o644))
	})

	c.run(t, "located", func(t *testing.T, dir folder) {
		must(t, os.Symlink(dir.m, c.Dir+"/shortcut"))
		found, inside, err := mount.Locate(c.Dir + "/shortcut/deleted/file")
		must(t, err)
		if !inside || found.Path != "/"+filepath.Base(dir.m)+"/deleted/file" || found.Source != c.ClientFile() || len(found.Cluster.Namenodes) != 1 {
			t.Fatalf("found %+v", found)
		}
	})

	c.run(t, "df-and-du", func(t *testing.T, dir folder) {
		// The disk is shared with whatever else runs, so only du and the trash are exact.
		c.shell(t, dir, `head -c 8M /dev/zero > f
			test $(du -k f | cut -f1) = 8192
			read size available < <(df -B1 --output=size,avail . | tail -1)
			disk=$(df -B1 --output=size $IN | tail -1)
			test $available -gt 0 -a $available -le $size -a $size -le $((disk * 4 / 3))
			rm f
			test $(du -sk . | cut -f1) -lt 8`)
	})
}

func TestAnOrdinaryUserMounts(t *testing.T) {
	c := cluster.New(t, cluster.Options{})
	// A mount namespace gives the user a /dev/fuse that it may open, whatever the machine's is like.
	c.Shell(`install -d -o 65534 home
		mkdir dev
		unshare --mount bash -euc '
			mount -t tmpfs tmpfs dev
			mknod -m 666 dev/fuse c 10 229
			mount --bind dev/fuse /dev/fuse
			setpriv --reuid 65534 --regid 65534 --clear-groups bash -euc "$0"' '
			cd home
			dfs up mnt --data data --datanodes 1 --racks 1 &
			until mountpoint -q mnt; do kill -0 $!; sleep 0.05; done
			echo hello > mnt/f
			exec 3< mnt/f
			test $(< mnt/f) = hello
			kill $!
			wait $!
			if grep $PWD/mnt /proc/mounts; then exit 1; fi'`)
}
