package cluster

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"dfs/internal/child"
)

const victimVariable = "DFS_TEST_VICTIM"

// The test runs itself again as a victim, which freezes disks, gets stuck in a frozen mount and is killed.
func TestKilledTestLeavesNothingBehind(t *testing.T) {
	if os.Getenv(victimVariable) != "" {
		c := Start(t, Options{Datanodes: 1})
		c.NewMount()
		c.Stop("nn1")
		disk := c.MoveToDisk(c.Folder("nn1"), DiskOptions{})
		c.Restart("nn1")
		disk.Freeze()
		c.NewDisk(c.Dir+"/large-sectors", DiskOptions{FileSystem: XFS, SectorSize: 16 << 10}).Slow(time.Second)
		writer := c.Background("touch", c.Command("touch", disk.Dir+"/f"))
		c.Pause("mount")
		fmt.Println(c.Dir, c.Pid("nn1"), c.Pid("mount"), c.Pid("mount2"), c.Background("sleep", c.Command("sleep", "600")).Pid(), writer.Pid())
		t.Fatal(os.Mkdir(filepath.Join(c.Mount, "d"), 0o755))
	}

	victim := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), victimVariable+"=1")
	output, _ := victim.StdoutPipe()
	c := New(t, Options{})
	c.must(victim.Start())
	var dir string
	var pids [5]int
	_, err := fmt.Fscan(bufio.NewReader(output), &dir, &pids[0], &pids[1], &pids[2], &pids[3], &pids[4])
	_ = victim.Process.Signal(syscall.SIGKILL)
	c.must(err)

	c.WaitFor("the folder to go", func() bool { _, err := os.Lstat(dir); return os.IsNotExist(err) })
	for _, pid := range pids {
		c.WaitFor(fmt.Sprint(pid, " to exit"), func() bool { return child.Exited(pid) })
	}
	_ = victim.Wait()
}
