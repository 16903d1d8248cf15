package faults

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"dfs/test/cluster"
)

// Both mounts must commit between any two kills. The ledger's own steps kill the program.
func TestSQLiteOnTwoMountsSurvivesKills(t *testing.T) {
	t.Parallel()
	r := start(t, cluster.Options{Namenodes: 3})
	second := r.NewMount()
	mounts := []*mount{{name: "mount", dir: r.Mount}, {name: second.Name, dir: second.Dir}}
	r.allowOverwriting()
	l := r.newLedger(mounts)

	var over atomic.Bool
	var load sync.WaitGroup
	stop := func() {
		over.Store(true)
		load.Wait()
	}
	defer stop()
	for i, m := range mounts {
		load.Go(func() {
			for random := seeded(*seed + uint64(i)); !over.Load() && !t.Failed(); time.Sleep(10 * time.Millisecond) {
				if err := l.step(random, m); err != nil {
					t.Error(err)
				}
			}
		})
	}
	waitForProgress := func() {
		for _, m := range mounts {
			transfersBefore, killsBefore := l.progress(m)
			r.WaitFor(m.name+" to commit, and SQLite to be killed", func() bool {
				transfers, kills := l.progress(m)
				return transfers > transfersBefore && kills > killsBefore || t.Failed()
			})
		}
	}

	waitForProgress()
	for _, m := range mounts {
		m.life.Add(1)
		r.Kill(m.name)
		l.waitForStep(m)
		r.Restart(m.name)
		m.life.Add(1)
		waitForProgress()
	}
	for _, name := range []string{r.holders(ledgerFile[1:])[0], r.status().Leader} {
		r.Kill(name)
		waitForProgress()
		r.Restart(name)
	}
	stop()
	l.audit()
}
