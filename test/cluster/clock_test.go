package cluster_test

import (
	"strings"
	"testing"
	"time"

	"dfs/test/cluster"
)

func TestSetClockShiftsOneProcess(t *testing.T) {
	const year = 366 * 24 * time.Hour
	c := cluster.New(t, cluster.Options{Clocks: true, Datanodes: 1})
	c.SetClock("dn1", -year)
	c.Up()
	c.Stop("dn1")
	process := c.Restart("dn1")
	if want := time.Now().Add(-year).Format("2006"); !strings.Contains(process.Log(), "time="+want) {
		t.Errorf("the log is not dated %s:\n%s", want, process.Log())
	}
}
