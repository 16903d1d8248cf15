package up_test

import (
	"encoding/binary"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"dfs/dn/memo"
	"dfs/internal/disk"
	"dfs/rpc/crc"
	"dfs/test/cluster"
)

// expectRefusal wants one line that has the cause and the cure, and a failure.
func expectRefusal(t *testing.T, c *cluster.Cluster, command *exec.Cmd, words ...string) {
	t.Helper()
	result := c.Exec(command)
	for _, word := range words {
		if result.Status != 1 || strings.Count(result.Stderr, "\n") != 1 || !strings.Contains(result.Stderr, word) {
			t.Errorf("want a refusal with %q, got %+v", word, result)
		}
	}
}

// fingerprint describes the scratch folder, with the names and times of all that it holds.
func fingerprint(c *cluster.Cluster) string {
	return c.Shell(`find . -mindepth 1 -path ./logs -prune -o -printf '%p %s %m %T@\n' | sort`)
}

func TestRefusalsTouchNothing(t *testing.T) {
	for name, test := range map[string]struct{ before, script, cause, cure string }{
		"no device":        {"", `mount -t tmpfs none /dev; dfs up mnt`, "/dev/fuse", "modprobe"},
		"no fusermount3":   {"install -d -o 65534 home", `openfuse; for f in /bin/fusermount*; do mount --bind /dev/null $f; done; nobody dfs up home/mnt`, "fusermount3", "install"},
		"busy mount point": {"mkdir mnt", `mount -t tmpfs none mnt; dfs up mnt`, "busy", "unmount"},
		"mount on a file":  {"touch mnt", `dfs up mnt`, "not a folder", "choose another"},
		"data in a file":   {"touch data", `dfs up mnt --data data`, "not a directory", "--data"},
		"data in mount":    {"", `dfs up mnt --data mnt/data`, "would hide", "choose another"},
		"closed data":      {"install -d -o 65534 home", `openfuse; nobody dfs up home/mnt --data data`, "permission denied", "--data"},
		"misspelt setting": {"", `dfs up mnt --set replicaton=2`, `"replicaton"`, "replication"},
		"bad value":        {"", `dfs up mnt --set block_size=big`, "block_size", "128MiB"},
		"out of bounds":    {"", `dfs up mnt --set replication=33`, "replication", "max_replication"},
		"no datanodes":     {"", `dfs up mnt --datanodes 0`, "--datanodes", "leave it out"},
		"too many":         {"", `dfs up mnt --namenodes 100 --racks -1`, "--namenodes", "between 1 and"},
		"unknown flag":     {"", `dfs up mnt --datanode 3`, "--datanode", "--help"},
		"no mount point":   {"", `dfs up`, "usage", "MOUNTPOINT"},
		"no cluster":       {"", `dfs status`, "no cluster", "dfs up"},
	} {
		t.Run(name, func(t *testing.T) {
			c := cluster.New(t, cluster.Options{})
			c.Shell(test.before)
			before := fingerprint(c)
			expectRefusal(t, c, isolated(c, test.script), test.cause, test.cure)
			if after := fingerprint(c); after != before {
				t.Errorf("before:\n%s\nafter:\n%s", before, after)
			}
		})
	}
}

func TestWhatIsInUseIsRefused(t *testing.T) {
	c := cluster.Start(t, cluster.Options{})
	pids := c.Shell(`echo kept > $M/f; cat $DATA/pid $DATA/*/pid`)
	expectRefusal(t, c, c.Script(`dfs up other --data $DATA`), "in use", "pid", "stop that one")
	expectRefusal(t, c, c.Script(`dfs up $M --data other`), "busy", "umount")
	expectRefusal(t, c, c.Script(`dfs mount $M`), "busy", "umount")
	expectRefusal(t, c, c.Script(`dfs datanode $DATA/dn1`), "in use", "pid")
	expectRefusal(t, c, c.Script(`dfs datanode $DATA/nn1`), "run it with dfs namenode")
	expectOutput(t, c, `test ! -e other; cat $M/f $DATA/pid $DATA/*/pid`, "kept\n"+pids)
}

func TestFoldersThatCannotBeReadAreLeftAlone(t *testing.T) {
	c := cluster.Start(t, cluster.Options{})
	c.Shell(`echo kept > $M/f`)
	c.Down()
	for _, test := range []struct{ spoil, cause, cure string }{
		{`sed -i 's/version = 1/version = 2/' copy/cluster.toml`, "format 2", "upgrade dfs"},
		{`sed -i 's/version = 1/version = 2/' copy/dn3/node.toml`, "format 2", "upgrade dfs"},
		{`echo 'reserv = "1g"' >> copy/dn3/node.toml`, `node.toml:8: unknown key "reserv"`, "correct"},
		{`rm copy/dn3/node.toml`, "no node.toml", "put it back"},
		{`rm -r copy/nn1`, "no namenode", "put its nn1 folder back"},
	} {
		c.Shell(`rm -rf copy; cp -a data copy; ` + test.spoil)
		before := fingerprint(c)
		expectRefusal(t, c, c.Script(`dfs up other --data copy`), test.cause, test.cure)
		if fingerprint(c) != before {
			t.Errorf("after %s, the refusal changed something", test.spoil)
		}
	}
}

func TestStoresOfANewerVersionAreLeftAlone(t *testing.T) {
	for node, upgrade := range map[string]func(dir string) error{
		"dn2": func(dir string) error {
			return memo.File[int]{FS: disk.OS, Path: filepath.Join(dir, "identity"), Kind: "datanode", Version: 99}.Write(0)
		},
		"nn1": func(dir string) error {
			path := filepath.Join(dir, "edits", "segment-0000000001")
			segment, err := os.ReadFile(path)
			for page := range slices.Chunk(segment, 4096) {
				if page[3] != 0 {
					page[3] = 99
					binary.LittleEndian.PutUint32(page[24:], crc.Sum(page[:24]))
				}
			}
			return errors.Join(err, os.WriteFile(path, segment, 0))
		},
	} {
		t.Run(node, func(t *testing.T) {
			c := cluster.Start(t, cluster.Options{})
			c.Shell(`echo kept > $M/f`)
			c.Down()
			if err := upgrade(c.Folder(node)); err != nil {
				t.Fatal(err)
			}
			contents := `find $DATA/` + node + ` -type f -exec cksum {} + | sort`
			before := c.Shell(contents)
			expectRefusal(t, c, c.Script(`dfs up $M --data $DATA`), node, "format 99", "newer dfs")
			expectOutput(t, c, contents, before)
			expectAllStopped(t, c)
		})
	}
}

func TestLostEditLogIsNotReplacedByAnEmptyOne(t *testing.T) {
	c := cluster.Start(t, cluster.Options{})
	c.Shell(`echo kept > $M/f`)
	c.Down()
	c.Shell(`mv data/nn1 saved; mkdir data/nn1; cp saved/node.toml data/nn1`)
	expectRefusal(t, c, c.Script(`dfs up $M --data $DATA`), "nn1 cannot start")
	expectAllStopped(t, c)
	c.Shell(`rm -r data/nn1; mv saved data/nn1`)
	c.Up()
	expectOutput(t, c, `cat $M/f`, "kept\n")
}
