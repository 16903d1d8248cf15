package up_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"dfs/test/cluster"
)

// examples returns the sh blocks of a page, which is named from the top of the tree.
func examples(t *testing.T, page string) (blocks []string) {
	text, err := os.ReadFile(filepath.Join("../..", page))
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// asANewcomer runs a script in isolation, with /mnt/dfs and the default ports to
// itself. $TOP is the source tree. It then stops the dfs up that the script started.
func asANewcomer(t *testing.T, script string) string {
	c := cluster.New(t, cluster.Options{})
	top, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	command := isolated(c, `
		ip link set lo up
		mkdir -m 700 home /run/mnt
		for kept in /mnt/*/; do # the tree, or Go, may lie there
			if [ -d "$kept" ] && [ "$kept" != /mnt/dfs/ ]; then mkdir "/run$kept"; mount --rbind "$kept" "/run$kept"; fi
		done
		mount --rbind /run/mnt /mnt
		trap 'cat ~/log >&2' ERR
		set -x
	`+script+`
		kill "$(< ~/.local/share/dfs/pid)"
		wait $!`)
	command.Args = slices.Insert(command.Args, 1, "--net")
	command.Env = append(command.Env, "TOP="+top, "no_proxy=*")
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOENV"} { // they would move with $HOME
		value, err := exec.Command("go", "env", name).Output()
		if err != nil {
			t.Fatal(err)
		}
		command.Env = append(command.Env, name+"="+strings.TrimSpace(string(value)))
	}
	result := c.Exec(command)
	if result.Status != 0 {
		t.Fatalf("exit status %d\n%s%s", result.Status, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

func TestTheReadmeWorksAsWritten(t *testing.T) {
	blocks := examples(t, "README.md")
	first, _, _ := strings.Cut(blocks[0], "\n")
	printed := asANewcomer(t, `
		PATH=${PATH#*:} # dfs is not installed
		cd "$TOP"
		{ `+first+`
		} > ~/log 2>&1 &
		await ~/log
	`+blocks[1]+`
		diff -r docs /mnt/dfs/docs
		getfattr -n user.dfs.replication /mnt/dfs/docs/commands.md
		until [[ $(go run ./cmd/dfs status) = *'dn1 is not answering'* ]]; do sleep 0.1; done`)
	if want := `user.dfs.replication="2"`; !strings.Contains(printed, want) {
		t.Errorf("want %q, got:\n%s", want, printed)
	}
}

func TestTheManualsExamplesWorkAsWritten(t *testing.T) {
	script := `
		dfs up /mnt/dfs --datanodes 9 --racks 3 > ~/log 2>&1 &
		await ~/log
		mkdir /mnt/dfs/{projects,archive}
		echo text | tee /mnt/dfs/{projects/plan.txt,archive/hot.db} web-1.log README.md
		ln -s nowhere /mnt/dfs/archive/link
	`
	for _, page := range []string{"snapshots", "quotas", "erasure-coding", "shell", "webhdfs"} {
		script += examples(t, "docs/"+page+".md")[0]
	}
	script += strings.Join(examples(t, "docs/monitoring.md")[:3], "") // the next runs Prometheus until it is stopped
	printed := asANewcomer(t, script+`
		cmp plan.txt copy/web-1.log
		cmp README.md /mnt/dfs/docs/readme
		gzip --test < heap.pprof`)
	for _, want := range []string{"5 1", `"pathSuffix":"readme"`, "/login#", `"role":"datanode"`} {
		if !strings.Contains(printed, want) {
			t.Errorf("want %q, got:\n%s", want, printed)
		}
	}
}
