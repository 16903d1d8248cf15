package features

import (
	"os"
	"strings"
	"testing"
	"time"

	"dfs/test/cluster"
)

func TestRestoresOfSnapshots(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Datanodes: 5, Settings: smallBlocks})
	runScripts(t, c, "restores.txtar")

	// Whether there are enough datanodes for a coding is judged only when it is set.
	t.Run("one-that-stops-says-what-it-did", func(t *testing.T) {
		c.Shell(`mkdir -p $M/stops/z; cd $M/stops; setfattr -n user.dfs.ec -v rs-3-2 z; touch gone
			dfs snapshot create . s; mv gone added; setfattr -x user.dfs.ec z`)
		c.Run("dfs", "admin", "decommission", "dn5")
		got := c.Try("dfs", "snapshot", "restore", "/stops", "s")
		if got.Status == 0 || !strings.Contains(got.Stderr, "So far: 1 name restored; 1 went to the trash.") {
			t.Errorf("got %+v", got)
		}
	})
}

func TestNoJumpOfOneClockCostsARotatedSnapshot(t *testing.T) {
	c := cluster.New(t, cluster.Options{Clocks: true, Settings: []string{"heartbeat_interval=100ms"}})
	// All clocks start at a quarter past, so that the hour does not change under the test.
	start := time.Now().Truncate(time.Hour).Add(75 * time.Minute)
	offset := time.Until(start)
	name := func(hour int) string {
		return start.Add(time.Duration(hour) * time.Hour).UTC().Format("hourly-2006-01-02T15")
	}
	rotate := func(keep string, succeeds bool, want ...string) {
		t.Helper()
		result := c.Try("dfs", "snapshot", "rotate", "/", "--hourly", keep, "--daily", "0")
		var got []string
		for _, word := range strings.Fields(c.Run("dfs", "snapshot", "ls")) {
			if strings.HasPrefix(word, "hourly-") {
				got = append(got, word)
			}
		}
		if succeeds != (result.Status == 0) || strings.Join(got, " ") != strings.Join(want, " ") {
			t.Fatalf("rotate gave %+v, and left\n%v, not\n%v", result, got, want)
		}
	}
	// The namenode dates by the time that most nodes agree on, so it follows once they have reported.
	awaitDates := func(later time.Duration) {
		c.WaitFor("the namenode's dates to follow", func() bool {
			info, err := os.Stat(strings.TrimSpace(c.Shell("mktemp -p $M")))
			return err == nil && (time.Until(info.ModTime())-offset-later).Abs() < 5*time.Minute
		})
	}
	setAllClocks := func(later time.Duration) {
		c.SetClock(cluster.AllClocks, offset+later)
		awaitDates(later)
	}
	const doubt = "-wrong-clock"
	c.SetClock(cluster.AllClocks, offset)
	c.Up()
	rotate("2", true, name(0))
	setAllClocks(time.Hour)
	rotate("2", true, name(0), name(1))

	c.SetClock(cluster.OtherClocks, time.Hour)
	rotate("2", false, name(0), name(1), name(2)+doubt)
	rotate("2", false, name(0), name(1), name(2)+doubt)
	c.SetClock(cluster.OtherClocks, -time.Hour)
	rotate("1", false, name(0), name(1), name(2)+doubt, name(0)+doubt)
	c.SetClock(cluster.OtherClocks, -96*time.Hour)
	rotate("2", false, name(0), name(1), name(2)+doubt, name(0)+doubt, name(-95)+doubt)
	c.SetClock(cluster.OtherClocks, 0)

	setAllClocks(2 * time.Hour)
	rotate("2", true, name(1), name(2)+doubt, name(0)+doubt, name(-95)+doubt, name(2))
	setAllClocks(3 * time.Hour)
	rotate("2", true, name(2), name(3))

	// On one machine, all clocks are one.
	setAllClocks(99 * time.Hour)
	rotate("2", true, name(2), name(3), name(99))
	setAllClocks(4 * time.Hour)
	rotate("2", true, name(2), name(3), name(99), name(4))
	setAllClocks(5 * time.Hour)
	rotate("2", true, name(3), name(99), name(4), name(5))
	setAllClocks(6 * time.Hour)
	rotate("2", true, name(5), name(6))

	setAllClocks(7 * time.Hour)
	c.SetClock("nn1", 96*time.Hour) // the datanodes outvote it
	awaitDates(7 * time.Hour)
	rotate("2", true, name(6), name(7))
}
