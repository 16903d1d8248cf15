package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
)

// scatter is writes of one page each, at random places in a file that exists.
type scatter struct {
	file   files
	writes int
	// syncEach has an fsync follow every write, and not only the last.
	syncEach bool
}

func (s scatter) run(t *turn) error {
	const page = 4 * kib
	all, size := s.file.plan(t)
	count := t.scaled(s.writes)
	data := t.data(size + count*page)
	want, pages := slices.Clone(data[:size]), data[size:]
	random := rand.New(rand.NewPCG(4, 4))
	offsets := make([]int, count)
	for i := range offsets {
		offsets[i] = random.IntN(max(size/page, 1)) * page
		copy(want[offsets[i]:], pages[i*page:][:page])
	}
	err := t.time(count, func() error {
		return using(all[0].path, os.O_WRONLY, func(w *os.File) (err error) {
			for i := 0; i < count && err == nil; i++ {
				_, err = w.WriteAt(pages[i*page:][:min(page, size)], int64(offsets[i]))
				if err == nil && (s.syncEach || i == count-1) {
					err = w.Sync()
				}
			}
			return err
		})
	})
	if err != nil {
		return err
	}
	return verify(t, all, want)
}

// database is an SQLite table of 20,000 rows of 100 bytes, and transactions that each update one row.
type database struct {
	journal      string // as for PRAGMA journal_mode
	transactions int
}

func (database) rows(t *turn) int { return t.scaled(20_000) }

func (d database) create(t *turn) error {
	mode, err := shell(t.ctx, t.dir, `sqlite3 -bail db "$1"`, fmt.Sprintf(`PRAGMA journal_mode = %s;
		CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance, note);
		INSERT INTO accounts SELECT value, 0, randomblob(100) FROM generate_series(1, %d)`, d.journal, d.rows(t)))
	if err == nil && !slices.Equal(mode, []string{d.journal + "\n"}) {
		return fmt.Errorf("SQLite chose the journal mode %q", mode)
	}
	return err
}

func (d database) update(t *turn) error {
	count := t.scaled(d.transactions)
	local, err := t.local(fmt.Sprint("sqlite-", count, "-", d.rows(t)), func(dir string) error {
		var script strings.Builder
		random := rand.New(rand.NewPCG(5, 5))
		for range count {
			fmt.Fprintf(&script, "UPDATE accounts SET balance = balance + 1, note = randomblob(100) WHERE id = %d;\n", 1+random.IntN(d.rows(t)))
		}
		return os.WriteFile(dir+"/updates.sql", []byte(script.String()), 0o644)
	})
	if err != nil {
		return err
	}
	if _, err := t.script(`exec sqlite3 -bail db <"$1/updates.sql"`, local); err != nil {
		return err
	}
	t.last.amount = count
	if err := t.dropCaches(); err != nil {
		return err
	}
	got, err := shell(t.ctx, t.dir, `sqlite3 -bail db 'PRAGMA integrity_check; SELECT sum(balance) FROM accounts'`)
	if err == nil && !slices.Equal(got, []string{fmt.Sprintln(count), "ok\n"}) {
		return fmt.Errorf("after %d transactions, the sum and the integrity check are %q", count, got)
	}
	return err
}
