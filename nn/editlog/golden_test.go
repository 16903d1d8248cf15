package editlog

import (
	"flag"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"dfs/internal/disk"
	"dfs/internal/disk/faultdisk"
	"dfs/rpc"
)

var record = flag.String("record", "", "write a log in today's format to this new folder")

// TestReleasedFormatsOpen reads a log of each format that has been released. Those are never rewritten.
func TestReleasedFormatsOpen(t *testing.T) {
	if *record != "" {
		recordLog(t, *record)
	}
	folders, err := filepath.Glob("testdata/format-*")
	must(t, err)
	if len(folders) == 0 {
		t.Fatal("there are no logs")
	}
	for _, folder := range folders {
		synctest.Test(t, func(t *testing.T) {
			fs := faultdisk.New(1, logDir)
			paths, err := filepath.Glob(folder + "/*")
			must(t, err)
			for _, path := range paths {
				must(t, disk.WriteFile(fs, filepath.Join(logDir, filepath.Base(path)), []byte(readFile(t, disk.OS, path))))
			}
			config := configOn(fs, "nn1")
			config.dial = (&cluster{}).dialer("nn1")
			n := lead(t, config)
			n.mustHave(t, 6)
			if keeper := n.status("keeper"); n.restores != 1 || keeper.GetEndpoint().GetSocket() != "keeper" || keeper.Voter {
				t.Errorf("%s gave %d images and the members %v", folder, n.restores, n.log.Members())
			}
		})
	}
}

func recordLog(t *testing.T, folder string) {
	must(t, os.Mkdir(folder, 0o755))
	withCluster(t, three[:1], func(t *testing.T, c *cluster) {
		n := c.leader()
		n.commitUpTo(t, 2)
		must(t, n.log.Checkpoint(t.Context()))
		must(t, n.log.AddMember(t.Context(), &rpc.Member{Name: "keeper", Endpoint: &rpc.Endpoint{Socket: "keeper"}, CheckpointNode: true}))
		n.commitUpTo(t, 6)
		must(t, n.stop())
		for _, path := range filesOf(c.disks["nn1"], logDir) {
			must(t, os.WriteFile(filepath.Join(folder, filepath.Base(path)), []byte(readFile(t, c.disks["nn1"], path)), 0o644))
		}
	})
}
