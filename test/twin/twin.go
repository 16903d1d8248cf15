// Package twin makes the same random system calls on a file of dfs and on its twin, a file
// on the local disk, and compares what they return. The file must allow overwriting.
//
// The calls are made by a child process, which is the test binary run again. In the test's own
// process, a page fault on a paused mount would also stop the goroutine that resumes the mount.
package twin

import (
	"encoding/json"
	"fmt"
	"os"
	"syscall"
	"testing"

	"dfs/internal/require"
	"dfs/test/cluster"
)

// planVariable holds the child's Plan.
const planVariable = "DFS_TEST_TWIN"

// Plan describes a run. At its start, the two files must be equal, or both absent.
type Plan struct {
	// Paths lead to one file, each through another mount. Local is its twin.
	Paths []string
	Local string
	// The same seed gives the same operations.
	Seed       uint64
	Operations int
}

// Outcome is how a run ended.
type Outcome struct {
	// Counts has the number of finished operations of each kind.
	Counts map[string]int
	// Failure says what ended the run early, and lists the last operations. It is empty if nothing did.
	Failure string
	// Errno is set if that was a failed call, and not a wrong answer. EFAULT stands for SIGBUS.
	Errno syscall.Errno
	// Doubt is what the file may hold after a failed call.
	Doubt Doubt
}

// Run carries out a plan.
func Run(t testing.TB, c *cluster.Cluster, plan Plan) (outcome Outcome) {
	t.Helper()
	program, err := os.Executable()
	require.OK(t, err)
	encoded, err := json.Marshal(plan)
	require.OK(t, err)
	command := c.Command(program)
	command.Env = append(command.Env, planVariable+"="+string(encoded))
	result := c.Exec(command)
	if err := json.Unmarshal([]byte(result.Stdout), &outcome); err != nil {
		outcome.Failure = fmt.Sprintf("the process ended with status %d: %s", result.Status, result.Stderr)
	}
	return outcome
}

func init() {
	encoded := os.Getenv(planVariable)
	if encoded == "" {
		return
	}
	var plan Plan
	check(json.Unmarshal([]byte(encoded), &plan))
	check(json.NewEncoder(os.Stdout).Encode(newDriver(plan).run()))
	os.Exit(0)
}

// check ends the child if something other than dfs has failed.
func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
