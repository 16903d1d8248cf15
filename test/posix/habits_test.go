package posix

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/test/cluster"
)

// TestLinuxHabits does with a mount what Linux's own tools do with any other.
func TestLinuxHabits(t *testing.T) {
	c := startTwoMounts(t, cluster.Options{})
	helper := filepath.Join(filepath.Dir(cluster.Binary(t)), "mount.dfs")
	refuses := func(t *testing.T, message, script string) {
		t.Helper()
		if result := c.TryShell(script); result.Status == 0 || !strings.Contains(result.Stderr, message) {
			t.Errorf("%s: got %+v, want a failure with %q", script, result, message)
		}
	}

	c.run(t, "no-phantom-file", func(t *testing.T, _ folder) {
		c.Shell(`cd $M; name=.go-fuse-epoll-hack
			test ! -e $name
			echo mine >$name; grep -q mine $N/$name
			mv $name other; ln other $name; rm $name other
			ln -s target $name; rm $name; mkfifo $name; rm $name; mkdir $name; rmdir $name
			test ! -e $name`)
	})

	c.run(t, "remount", func(t *testing.T, dir folder) {
		extra := c.NewMount("--memory", "64m")
		there := filepath.Join(extra.Dir, filepath.Base(dir.m))
		remount := fmt.Sprintf("%s dfs %s -o remount,user_id=0,group_id=0,default_permissions,allow_other,", helper, extra.Dir)
		c.Shell(remount + "ro,memory=64m")
		wantErrno(t, "mkdir", os.Mkdir(there+"/d", 0o755), unix.EROFS)
		c.Shell(remount + "rw,nosymfollow,strictatime")
		must(t, os.Symlink(".", there+"/link"))
		_, err := os.Stat(there + "/link")
		wantErrno(t, "stat", err, unix.ELOOP)

		refuses(t, "open for writing", "exec 3>"+there+"/f; "+remount+"ro")
		refuses(t, "cannot set nodelegations", remount+"nodelegations")
		refuses(t, "cannot set memory", remount+"memory=32m")
		refuses(t, "not mounted", helper+" dfs "+there+" -o remount,ro")
	})

	// A kernel refuses a label that its policy lacks, and every label if it has no SELinux.
	c.run(t, "context-reaches-the-kernel", func(t *testing.T, _ folder) {
		refuses(t, `check that SELinux is on, and knows context="no:such:label:s0:c1,c2"`,
			helper+` $DFS_CLUSTER labelled -o 'context="no:such:label:s0:c1,c2"'; umount labelled`)
	})

	c.run(t, "sync", func(t *testing.T, dir folder) {
		name, dfs := "/"+filepath.Base(dir.m)+"/f", c.Client()
		file := open(t, c.NewMount("-o", "sync").Dir+name, os.O_WRONLY|os.O_CREATE)
		for size := range int64(20) {
			_, err := file.WriteString("x")
			must(t, err)
			if attr, err := dfs.ByRef().Stat(t.Context(), client.PathRef(name)); int64(attr.GetSize()) != size+1 {
				t.Fatalf("after %d writes, the namenode has %v: %v", size+1, attr, err)
			}
		}
	})

	c.run(t, "sloppy-and-in-a-namespace", func(t *testing.T, dir folder) {
		c.shell(t, dir, fmt.Sprintf(`echo hello >f; point=$IN/point
			coproc unshare --mount sh -c 'echo ready; read line'
			read -u ${COPROC[0]}
			%s %s $point -s -o ro,bogus -N /proc/$COPROC_PID/ns/mnt
			test ! -e $point/${M##*/}
			nsenter -t $COPROC_PID -m sh -ec "grep -q hello $point/${M##*/}/f; umount $point"`, helper, c.ClientFile()))
	})

	c.run(t, "file-handles", func(t *testing.T, dir folder) {
		c.shell(t, dir, "mkdir -p a/b; echo old >a/b/f; dfs snapshot create a s; echo new >a/b/f; echo gone >gone")
		handleOf := func(name string) unix.FileHandle {
			handle, _, err := unix.NameToHandleAt(unix.AT_FDCWD, dir.m+"/"+name, 0)
			must(t, err)
			return handle
		}
		other := c.NewMount()
		root := int(open(t, other.Dir, os.O_RDONLY).Fd())
		for name, want := range map[string]string{"a/b/f": "new\n", "a/.snapshot/s/b/f": "old\n"} {
			fd, err := unix.OpenByHandleAt(root, handleOf(name), unix.O_RDONLY|unix.O_CLOEXEC)
			must(t, err)
			file := os.NewFile(uintptr(fd), name)
			got, err := io.ReadAll(file)
			if must(t, file.Close()); string(got) != want {
				t.Errorf("%s has %q: %v", name, got, err)
			}
		}
		fd, err := unix.OpenByHandleAt(root, handleOf("a/b"), unix.O_RDONLY|unix.O_CLOEXEC)
		must(t, err)
		path, err := os.Readlink(fmt.Sprint("/proc/self/fd/", fd))
		if must(t, unix.Close(fd)); path != filepath.Join(other.Dir, filepath.Base(dir.m), "a/b") {
			t.Errorf("the directory is at %s: %v", path, err)
		}
		gone := handleOf("gone")
		c.shell(t, dir, "dfs fs -rm -skipTrash /${M##*/}/gone")
		_, err = unix.OpenByHandleAt(root, gone, unix.O_RDONLY|unix.O_CLOEXEC)
		wantErrno(t, "opening a deleted file", err, unix.ESTALE)
	})

	c.run(t, "updatedb", func(t *testing.T, _ folder) {
		prune, err := filepath.Abs("../../contrib/packaging/prune-updatedb")
		must(t, err)
		for before, after := range map[string]string{
			"# PRUNEFS=\"a\"\nPRUNEFS = \"nfs proc\"\n": "# PRUNEFS=\"a\"\nPRUNEFS = \"fuse.dfs nfs proc\"\n",
			`export PRUNEFS='nfs proc'`:                 `export PRUNEFS='fuse.dfs nfs proc'`,
			`PRUNEFS=nfs`:                               `PRUNEFS="fuse.dfs nfs"`,
			`PRUNEPATHS="/tmp"`:                         "PRUNEPATHS=\"/tmp\"\nPRUNEFS=\"fuse.dfs\"\n",
		} {
			file := filepath.Join(t.TempDir(), "updatedb.conf")
			c.Run(prune, file)
			must(t, os.WriteFile(file, []byte(before), 0o644))
			c.Run(prune, file)
			c.Run(prune, file)
			wantContents(t, file, after)
		}
	})

	// An automounter makes all other processes wait at a mount point, until its helper has returned.
	c.run(t, "helper-in-the-callers-group", func(t *testing.T, dir folder) {
		point := dir.n + "/automatic"
		c.Pause(c.second.Name) // so that the new mount waits at its first look at the mount point
		command := c.Command(helper, c.ClientFile(), point)
		command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		caller := c.Background("helper", command)
		var daemon int
		c.WaitFor("the mount's process to run", func() bool {
			_, err := fmt.Sscan(c.Try("pgrep", "-P", fmt.Sprint(caller.Pid()), "-f", "^dfs mount").Stdout, &daemon)
			return err == nil
		})
		before, _ := unix.Getpgid(daemon)
		c.Resume(c.second.Name)
		must(t, caller.Wait())
		if session, _ := unix.Getsid(daemon); before != caller.Pid() || session != daemon {
			t.Errorf("process %d of helper %d began in group %d, and is now in session %d", daemon, caller.Pid(), before, session)
		}
		c.Run("umount", point)
	})

	c.run(t, "umount-without-a-namenode", func(t *testing.T, _ folder) {
		idle := c.NewMount()
		c.Run("ls", idle.Dir)
		c.Kill("nn1")
		c.Shell("sleep 1; timeout -s KILL 60 umount " + idle.Dir) // once the kernel has no attributes of the root
		must(t, idle.Wait())
	})
}
