package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"dfs/test/cluster"
)

// TestScripts gives each script of testdata a cluster, mounted on $M, and:
//
//	sh SCRIPT             runs bash
//	nobody SCRIPT         runs bash as an ordinary user
//	await SCRIPT          repeats a script until it succeeds
//	crash NODE...         is kill -9
//	revive NODE...        starts datanodes again
func TestScripts(t *testing.T) {
	scripts, _ := filepath.Glob("testdata/*.txtar")
	for _, script := range scripts {
		t.Run(strings.TrimSuffix(filepath.Base(script), ".txtar"), func(t *testing.T) {
			c := cluster.Start(t, cluster.Options{Settings: []string{"block_size=1m", "heartbeat_interval=1s"}})
			testscript.RunT(inline{t}, testscript.Params{Files: []string{script}, Cmds: scriptCommands(c), Setup: func(env *testscript.Env) error {
				env.Vars = append(env.Vars, c.Env()...)
				return nil
			}})
		})
	}
}

// inline runs a script within its test, whose cluster can then fail it.
type inline struct{ *testing.T }

func (inline) Parallel()                              {}
func (inline) Verbose() bool                          { return testing.Verbose() }
func (t inline) Run(_ string, run func(testscript.T)) { run(t) }

func scriptCommands(c *cluster.Cluster) map[string]func(*testscript.TestScript, bool, []string) {
	shell := func(user cluster.User) func(*testscript.TestScript, bool, []string) {
		return func(ts *testscript.TestScript, negated bool, args []string) {
			result := c.Exec(c.As(user, c.Script(args[0])))
			_, _ = ts.Stdout().Write([]byte(result.Stdout))
			_, _ = ts.Stderr().Write([]byte(result.Stderr))
			if (result.Status != 0) != negated {
				ts.Fatalf("exit status %d", result.Status)
			}
		}
	}
	return map[string]func(*testscript.TestScript, bool, []string){
		"sh":     shell(cluster.User{}),
		"nobody": shell(cluster.Nobody),
		"await": func(_ *testscript.TestScript, _ bool, args []string) {
			c.WaitFor(args[0], func() bool { return c.TryShell(args[0]).Status == 0 })
		},
		"crash": func(_ *testscript.TestScript, _ bool, names []string) {
			c.Kill(names...)
			for _, name := range names {
				c.WaitForState(name, "stale", "dead", "maintenance", "decommissioned")
			}
		},
		"revive": func(_ *testscript.TestScript, _ bool, names []string) {
			for _, name := range names {
				c.Restart(name)
			}
		},
	}
}
