package faults

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"dfs/test/cluster"
)

const (
	ledgerFile = overwritten + "/ledger.db"
	accounts   = 50

	// An account has a page of its own, so a transaction that is applied in part shows in the sums.
	ledgerSchema = `
		CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance, padding);
		CREATE TABLE transfers (name TEXT PRIMARY KEY, payer, payee);
		INSERT INTO accounts SELECT value, 0, randomblob(3000) FROM generate_series(1, %d);`
	transfer = `
		BEGIN IMMEDIATE;
		INSERT INTO transfers VALUES ('%[1]s', %[2]d, %[3]d);
		UPDATE accounts SET balance = balance - 1, padding = randomblob(3000) WHERE id = %[2]d;
		UPDATE accounts SET balance = balance + 1, padding = randomblob(3000) WHERE id = %[3]d;
		COMMIT;
		.print %[1]s`
	// wrongBalances prints nothing while the ledger is right.
	wrongBalances = `
		SELECT 'wrong-balance-of-' || id FROM (
			SELECT id, balance FROM accounts UNION ALL SELECT payer, 1 FROM transfers UNION ALL SELECT payee, -1 FROM transfers
		) GROUP BY id HAVING sum(balance) != 0;`
)

// ledger is an SQLite database with a rollback journal, in which every mount moves money between
// accounts. The balances must always agree with the transfers, and no committed transfer may be lost.
type ledger struct {
	*rig
	// running is held during a step through that mount.
	running map[*mount]*sync.Mutex

	mu           sync.Mutex
	acknowledged map[*mount][]string // names of transfers
	kills        int                 // of the program
}

func (r *rig) newLedger(mounts []*mount) *ledger {
	l := &ledger{rig: r, running: map[*mount]*sync.Mutex{}, acknowledged: map[*mount][]string{}}
	for _, m := range mounts {
		l.running[m] = &sync.Mutex{}
	}
	r.Run("sqlite3", mounts[0].dir+ledgerFile, fmt.Sprintf(ledgerSchema, accounts))
	return l
}

// sqlite runs a script, and kills the program after that many seconds, unless they are zero.
func (l *ledger) sqlite(through *mount, script string, seconds float64) cluster.Result {
	command := l.Command("timeout", "--foreground", "--preserve-status", "--signal=KILL", fmt.Sprintf("%.3f", seconds),
		"sqlite3", "-bail", "-cmd", fmt.Sprint(".timeout ", cluster.Patience.Milliseconds()), through.dir+ledgerFile)
	command.Stdin = strings.NewReader(strings.ReplaceAll(script, "\t", "") + "\n")
	return l.Exec(command)
}

// step runs SQLite once, and sometimes kills it. Only that, or the death of the mount, excuses a failure.
func (l *ledger) step(random *rand.Rand, through *mount) error {
	const killed = 128 + 9
	l.running[through].Lock()
	defer l.running[through].Unlock()
	life := through.life.Load()
	if life%2 == 1 {
		return nil
	}
	script, names := wrongBalances, []string{}
	for range 5 {
		name := fmt.Sprint("t", random.Uint64())
		script += fmt.Sprintf(transfer, name, 1+random.IntN(accounts), 1+random.IntN(accounts))
		names = append(names, name)
	}
	result := l.sqlite(through, script, pick(random, []float64{0, 0, 0.005 + random.Float64()/10}))
	printed := strings.Fields(result.Stdout)
	excused := result.Status == killed || through.life.Load() != life
	if !slices.Equal(printed, names[:min(len(printed), len(names))]) || !excused && (result.Status != 0 || len(printed) < len(names)) {
		return fmt.Errorf("SQLite through %s: %+v", through.name, result)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.acknowledged[through] = append(l.acknowledged[through], printed...)
	if result.Status == killed {
		l.kills++
	}
	return nil
}

// waitForStep waits until no SQLite runs through a mount that is down. SQLite locks the database and
// finds its journal by name, so one that outlived its lock could change the journal of the next holder.
func (l *ledger) waitForStep(through *mount) {
	l.running[through].Lock()
	defer l.running[through].Unlock()
}

// progress returns how many transfers a mount has committed, and how often SQLite was killed on any.
func (l *ledger) progress(through *mount) (transfers, kills int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.acknowledged[through]), l.kills
}

// audit checks the whole database through every mount, while no step runs.
func (l *ledger) audit() {
	for through := range l.running {
		result := l.sqlite(through, "PRAGMA integrity_check;"+wrongBalances+"SELECT 'transfers'; SELECT name FROM transfers ORDER BY name;", 0)
		list, right := strings.CutPrefix(result.Stdout, "ok\ntransfers\n")
		if !right || result.Status != 0 {
			l.t.Fatalf("the ledger through %s: %.1000s%s", through.name, result.Stdout, result.Stderr)
		}
		stored := strings.Fields(list)
		for author, names := range l.acknowledged {
			for _, name := range names {
				if _, found := slices.BinarySearch(stored, name); !found {
					l.t.Fatalf("%s committed the transfer %s, and %s does not have it", author.name, name, through.name)
				}
			}
		}
	}
}
