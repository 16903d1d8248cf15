package cluster

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"dfs/internal/child"
)

const victimVariable = "DFS_TEST_VICTIM"

// The test runs itself again as a victim, which gets stuck in a frozen mount and is killed.
func TestKilledTestLeavesNothingBehind(t *testing.T) {
	if os.Getenv(victimVariable) != "" {
		c := Start(t, Options{Datanodes: 1})
		c.NewMount()
		c.Pause("mount")
		fmt.Println(c.Dir, c.Pid("nn1"), c.Pid("mount"), c.Pid("mount2"), c.Background("sleep", c.Command("sleep", "600")).Pid())
		t.Fatal(os.Mkdir(filepath.Join(c.Mount, "d"), 0o755))
	}

	victim := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), victimVariable+"=1")
	output, _ := victim.StdoutPipe()
	c := New(t, Options{})
	c.must(victim.Start())
	var dir string
	var pids [4]int
	_, err := fmt.Fscan(bufio.NewReader(output), &dir, &pids[0], &pids[1], &pids[2], &pids[3])
	_ = victim.Process.Signal(syscall.SIGKILL)
	c.must(err)

	c.WaitFor("the folder to go", func() bool { _, err := os.Lstat(dir); return os.IsNotExist(err) })
	for _, pid := range pids {
		c.WaitFor(fmt.Sprint(pid, " to exit"), func() bool { return child.Exited(pid) })
	}
	_ = victim.Wait()
}
