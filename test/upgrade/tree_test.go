package upgrade

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"dfs/internal/health"
)

// plantScript stores something of every kind that a release can.
const plantScript = `
mkdir -p $M/rich/{a/b/c,coded,cheap,limited,final} && cd $M/rich
setfattr -n user.dfs.ec -v rs-3-2 coded
setfattr -n user.dfs.replication -v 2 cheap
setfattr -n user.dfs.block_size -v 2MiB cheap
setfattr -n user.dfs.quota.bytes -v 10MiB limited
setfattr -n user.dfs.trash -v off final
for size in 0 1 4096 70000 1048576 3500000; do
	for dir in a/b/c coded cheap limited; do head -c $size /dev/urandom >$dir/$size; done
done
for i in 1 2 3; do head -c 5000 /dev/urandom >>appended; done
echo start >sparse; truncate -s 9M sparse; echo end >>sparse
echo odd >$'new\nline \xff'
ln appended a/hard; ln -s ../appended a/soft; mkfifo fifo; mknod null c 1 3
setfattr -n user.colour -v red appended a
chown 1234:5678 a/b/c/1; chmod 2750 a/b; touch -d 2001-02-03 a/b/c/4096
dfs snapshot create /rich first
echo more >>appended; echo replaced >a/b/c/70000; rm coded/70000; rm -r limited/1 final
dfs snapshot create /rich second
mv a/b/c/0 moved
`

// describeScript prints all that a user can see of that tree, in the mount $1.
const describeScript = `
cd "$1"
trash=$(ls -d .trash/root/*/rich)
for top in rich rich/.snapshot/* $trash; do
	find $top -printf '%p %i %M %U:%G %n %s %T@ %l\n'
	find $top -type f -print0 | sort -z | xargs -0r sha256sum
	getfattr -R -P -h -d $top
	for name in replication block_size ec quota.bytes; do
		find $top -type d -print0 | xargs -0 getfattr -n user.dfs.$name 2>&1 || true
	done
done
find rich rich/.snapshot/* -type d -print0 | xargs -0 getfattr -n user.dfs.trash
`

// plant stores the tree, and remembers how it looks.
func (s *site) plant() {
	s.Shell(plantScript)
	s.WaitForStatus("the coding to end", func(status health.Status) bool { return status.Converting+status.Copying == 0 })
	s.WaitForHealth()
	s.tree = s.describe()
	if lines := strings.Count(s.tree, "\n"); lines < 200 {
		s.t.Fatalf("the tree is described in only %d lines:\n%s", lines, s.tree)
	}
}

// describe reads through a new mount of the program in use, which has cached nothing.
func (s *site) describe() string {
	mount := s.NewMount()
	defer s.Stop(mount.Name)
	return s.Run("bash", "-euo", "pipefail", "-c", describeScript, "-", mount.Dir)
}

func (s *site) checkTree(when string) {
	s.t.Helper()
	if now := s.describe(); now != s.tree {
		s.must(os.WriteFile(filepath.Join(s.Dir, "before"), []byte(s.tree), 0o644))
		s.must(os.WriteFile(filepath.Join(s.Dir, "now"), []byte(now), 0o644))
		s.t.Fatalf("the tree has changed %s:\n%s", when, s.Try("diff", "-a", "before", "now").Stdout)
	}
}

// loadScript makes the same changes under $1, in a mount, and under $2, on the local disk,
// until the file $2.stop appears. Any failure ends it.
const loadScript = `
mkdir "$1" "$2"
for ((i = 0; ; i++)); do
	if ((i >= 5)) && [ -e "$2.stop" ]; then break; fi
	head -c $((i * 37000 % 1500000 + 100)) /dev/urandom >"$2.next"
	for dir in "$1" "$2"; do
		cp "$2.next" "$dir/new"
		truncate -s -50 "$dir/new"
		mv "$dir/new" "$dir/$((i % 12))"
		flock "$dir/lock" sh -c "echo $i >>'$dir/log'"
		mkdir "$dir/d$i"
		((i % 3)) || rmdir "$dir/d$i"
	done
	sleep 0.05
done
`

// startLoad keeps a mount busy. The function that it returns ends that, and checks every byte.
func (s *site) startLoad(mount, name string) (stop func()) {
	local := filepath.Join(s.Dir, name)
	load := s.Background(name, s.Command("bash", "-euo", "pipefail", "-c", loadScript, "-", filepath.Join(mount, name), local))
	return func() {
		s.t.Helper()
		s.must(os.WriteFile(local+".stop", nil, 0o644))
		if err := load.Wait(); err != nil {
			s.t.Fatalf("%s failed: %v\n%s", name, err, load.Log())
		}
		s.Shell(fmt.Sprintf("dfs fs -get /%s %s.copy; diff -r %[2]s %[2]s.copy", name, local))
	}
}
