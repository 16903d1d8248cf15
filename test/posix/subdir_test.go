package posix

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"dfs/mount"
	"dfs/test/cluster"
)

// subdirMount is a mount of the directory team/sub of a subtest's folder. Scripts know it as $S, and its path in the cluster as $P.
type subdirMount struct {
	twoMounts
	dir         folder
	point, path string
}

func (c twoMounts) runInSubdir(t *testing.T, name string, test func(*testing.T, subdirMount)) {
	c.run(t, name, func(t *testing.T, dir folder) {
		t.Parallel()
		must(t, os.MkdirAll(dir.m+"/team/sub", 0o755))
		path := "/" + filepath.Base(dir.m) + "/team/sub"
		test(t, subdirMount{c, dir, c.NewMount("-o", "subdir="+path+"/").Dir, path})
	})
}

func (s subdirMount) script(t *testing.T, script string) {
	t.Helper()
	s.shell(t, s.dir, fmt.Sprintf(`%s
		S=%q P=%q
		fails() { local output; if output=$("${@:2}" 2>&1); then return 1; fi; grep -qF -- "$1" <<<"$output" || { echo "$output"; return 1; }; }
		is() { test "$1" = "$2" || { echo "got '$1', want '$2'"; return 1; }; }
		%s`, caseFunctions, s.point, s.path, script))
}

func TestSubdir(t *testing.T) {
	c := startTwoMounts(t, cluster.Options{})

	c.runInSubdir(t, "files", func(t *testing.T, s subdirMount) {
		s.script(t, `echo outside >team/f; echo inside >team/sub/f; mkdir $S/d; echo new >$S/d/g
			is "$(cat $S/f team/sub/d/g | xargs)" "inside new"
			is "$(ls -A $S | xargs)" "d f"
			is $(stat -c %i $S) $(stat -c %i team/sub)
			is $(realpath $S/d/../..) $(dirname $S)
			dfs snapshot create team above; dfs snapshot create $S own
			is "$(ls $S/.snapshot) $(ls team/sub/.snapshot) $(cat $S/.snapshot/own/f)" "own own inside"
			test ! -e $S/.snapshot/above
			setfattr -n user.dfs.quota.bytes -v 64m team/sub
			is $(df -B1M --output=size $S | tail -1) 64
			dfs fsck $S/d`)
		past := c.NewMount("-o", "subdir="+s.path+"/.snapshot/own").Dir
		wantContents(t, past+"/d/g", "new\n")
		wantErrno(t, "removing from a snapshot", os.Remove(past+"/f"), unix.EROFS)
	})

	c.runInSubdir(t, "trash", func(t *testing.T, s subdirMount) {
		s.script(t, `is "$(ls -A $S/.trash)" ""
			mkdir -p $S/project/src team/sub2; echo precious >$S/project/src/main.c
			install -d -o 1234 team/theirs; setpriv --reuid 1234 sh -c 'cd team/theirs; touch f; rm f'
			touch team/other team/sub2/f; rm team/other; rm team/sub2/f
			test -d $M/../.trash/1234 -a ! -e $S/.trash/1234
			cd $S; rm -r project
			is "$(cd .trash; find . -mindepth 1 | sed 's/20[^/]*Z/D/' | xargs)" "./root ./root/D ./root/D/project ./root/D/project/src ./root/D/project/src/main.c"
			mv .trash/root/*/project .
			is $(cat project/src/main.c) precious
			dfs fs -rm -r $P/project; dfs trash restore $S/project; eventually test -f project/src/main.c

			# One deletion has files from inside and outside. Only the former can be moved or destroyed here.
			touch a $M/team/kept; rm $M/team/sub/a $M/team/kept
			mv $(dirname .trash/root/*/a) back; is "$(ls -A back)" a
			touch b $M/team/also; rm $M/team/sub/b $M/team/also
			fails "No such attribute" getfattr -n user.dfs.usage .trash/root
			rm -r .trash/root
			is "$(ls -A .trash)" ""
			ls $M/../.trash/root/*${P%/sub}/{kept,also}`)
	})

	c.runInSubdir(t, "a-deleted-link-leads-nowhere", func(t *testing.T, s subdirMount) {
		s.script(t, `mkdir -p secret/sub; touch secret/sub/f
			mv team away; ln -s /${M##*/}/secret team; rm team; mv away team
			is "$(ls -A $S/.trash)" ""`)
	})

	c.runInSubdir(t, "paths-for-commands", func(t *testing.T, s subdirMount) {
		wantPath := func(local, want string) {
			t.Helper()
			if found, _, err := mount.Locate(s.point + local); found.Path != want {
				t.Errorf("%s is %q, and not %q: %v", local, found.Path, want, err)
			}
		}
		wantPath("", s.path)
		wantPath("/missing/file", s.path+"/missing/file")
		wantPath("/.trash/root/D/f", "/.trash/root/D"+s.path+"/f")
		s.script(t, `fails "only a part" dfs fsck $S/.trash
			mkdir $S/d $IN/bound; echo x >$S/d/f; rm $S/d/f
			unshare --mount sh -ec "mount --bind $S/d $IN/bound; dfs trash restore $IN/bound/f"
			mkdir team/sub/.trash; touch team/sub/.trash/own; eventually test -f $S/.trash/own`)
		wantPath("/.trash/own", s.path+"/.trash/own")
	})

	c.runInSubdir(t, "renamed-and-removed", func(t *testing.T, s subdirMount) {
		s.script(t, `echo one >$S/f; mv team renamed; P=${P/team/renamed}; mkdir -p team/sub
			echo two >$S/g; test -f renamed/sub/g
			rm $S/g; dfs trash restore $S/g; test -f renamed/sub/g

			dfs fs -rm -r $P; eventually fails "Stale file handle" ls $S
			fails "Stale file handle" rm $S/f
			dfs trash restore $S; is $(cat $S/f) one

			rm -r renamed/sub; eventually fails "Stale file handle" ls $S
			ln -s ../team renamed/sub; getfattr -n system.dfs.subdir $S # has the mount look for its root now
			fails "Stale file handle" ls $S; mv renamed/sub link
			mv $(dirname $M/../.trash/root/*$P/f) renamed; eventually grep -q one $S/f

			dfs fs -rm -r -skipTrash $P; eventually fails "Stale file handle" ls $S
			umount $S`)
	})

	c.runInSubdir(t, "file-handles", func(t *testing.T, s subdirMount) {
		s.script(t, `mkdir -p team/sub/a/b team/sub2; touch team/{f,gone,sub2/f,sub/gone,sub/a/b/f}; rm team/gone team/sub/gone
			dfs snapshot create team s; dfs snapshot create team/sub s`)
		root := int(open(t, s.point, os.O_RDONLY).Fd())
		trash := "../.trash/root/*" + filepath.Dir(s.path)
		for name, want := range map[string]error{
			"team/sub/a/b/f": nil, "team/sub/a/b": nil, "team/sub/.snapshot/s/a/b/f": nil, trash + "/sub/gone": nil,
			"team": unix.ESTALE, "team/f": unix.ESTALE, "team/sub2/f": unix.ESTALE, "team/.snapshot/s/f": unix.ESTALE,
			"team/.snapshot": unix.ESTALE, trash + "/gone": unix.ESTALE, trash: unix.ESTALE, "../.trash/root": unix.ESTALE,
		} {
			found, _ := filepath.Glob(filepath.Join(s.dir.m, name))
			if len(found) == 0 {
				t.Fatalf("there is no %s", name)
			}
			handle, _, err := unix.NameToHandleAt(unix.AT_FDCWD, found[0], 0)
			must(t, err)
			fd, err := unix.OpenByHandleAt(root, handle, unix.O_RDONLY|unix.O_CLOEXEC)
			if err == nil {
				must(t, unix.Close(fd))
			}
			if !errors.Is(err, want) {
				t.Errorf("%s: got %v, want %v", name, err, want)
			}
		}
	})

	c.runInSubdir(t, "refusals", func(t *testing.T, s subdirMount) {
		s.script(t, `touch team/file
			fails "no such directory" dfs mount $IN/never -o subdir=$P/typo
			fails "no such directory" dfs mount $IN/never -o subdir=$P/typo --wait
			fails "that is a file" dfs mount $IN/never -o subdir=${P%/sub}/file
			fails "in the trash" dfs mount $IN/never -o subdir=/.trash
			fails "is relative" dfs mount $IN/never -o subdir=./sub
			fails "needs a directory" mount.dfs $DFS_CLUSTER $IN/never -s -o subdir=
			test ! -e $IN/never`)
	})

	// mount(8) looks for its helper only in /sbin, so that gets a layer in a mount namespace.
	c.runInSubdir(t, "mount-8-and-fstab", func(t *testing.T, s subdirMount) {
		s.script(t, `cd $IN; mkdir fstab sbin; ln -s $(which mount.dfs) sbin/mount.dfs; ln -s $(which mount.dfs) sbin/mount.fuse.dfs
			echo hello >$S/f; echo "$DFS_CLUSTER $IN/fstab dfs _netdev,subdir=${P#/}/,memory=64m 0 0" >table
			export -f fails is; export P IN
			unshare --mount bash -euc '
				trap "echo failed: \$BASH_COMMAND >&2; umount -l fstab" ERR
				mount -t overlay overlay -o lowerdir=$IN/sbin:$(realpath /sbin) $(realpath /sbin)
				mount -t tmpfs tmpfs /run
				mount -T table -a; mount -T table -a; is $(cat fstab/f) hello
				mount -T table -o remount,ro fstab; fails Read-only touch fstab/g
				mount -o remount,rw fstab; touch fstab/g
				fails "cannot set subdir" mount -o remount,subdir=/other fstab
				umount fstab
				mount -t dfs -o subdir=$P,ro $DFS_CLUSTER fstab; test -f fstab/g; umount fstab
				fails "no such directory" mount -t dfs -o subdir=$P/typo $DFS_CLUSTER fstab'`)
	})
}

func TestASubdirIsFoundOnceTheClusterIsUp(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Datanodes: 1, Racks: 1})
	c.Shell("mkdir -p $M/sub/inside")
	c.Kill("nn1")
	waiting := c.NewMount("--wait", "-o", "subdir=/sub")
	c.Run("umount", c.NewMount("--wait", "-o", "subdir=/sub").Dir)
	c.Restart("nn1")
	if got := c.Run("ls", waiting.Dir); strings.TrimSpace(got) != "inside" {
		t.Fatalf("the mount has %q", got)
	}
}
