package pages_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"dfs/internal/health"
	"dfs/test/cluster"
)

const contrib = "../../contrib/monitoring/"

func TestMonitoring(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Datanodes: 3, Settings: []string{"heartbeat_interval=1s"}, Timeout: 15 * time.Minute})
	c.Shell("cd $M; touch single; setfattr -n user.dfs.replication -v 1 single; head -c 2000000 /dev/urandom >> single; dd if=single iflag=direct bs=1M | wc")
	c.WaitForHealth()
	site := c.Status().HTTP

	checkMetrics(t, c, site)
	checkGuards(t, c, site)
	checkTop(t, c)

	scrapeWhen := func(what string, condition func(scrape string) bool) (scrape string) {
		c.WaitFor(what, func() bool {
			scrape = get(t, site+"/metrics").body
			return condition(scrape)
		})
		return scrape
	}
	healthy := scrapeWhen("health", func(scrape string) bool { return sum(scrape, "dfs_cluster_health ") <= float64(health.Note) })
	holder := filepath.Base(strings.TrimSpace(c.Shell("getfattr --only-values -n user.dfs.blocks $M/single")))
	c.Kill(holder)
	c.Run("dfs", "admin", "config", "dead_after=4s")
	troubled := scrapeWhen("one dead node and a missing block", func(scrape string) bool {
		return sum(scrape, "dfs_cluster_missing_blocks ") > 0 && strings.Count(scrape, `state="dead"`) == 1 && strings.Count(scrape, `state="live"`) == 2
	})
	checkAlerts(t, c, healthy, troubled, holder)

	token := loginLink.FindStringSubmatch(c.Logs())[1]
	c.Down()
	c.Restart("nn1")
	if reply := get(t, c.Status().HTTP+"/", "Authorization", "Bearer "+token); reply.status != 401 {
		t.Errorf("the link of a dfs up that has stopped gets %d", reply.status)
	}
	if reply := get(t, c.Status().HTTP+"/readyz"); reply.status != 503 {
		t.Errorf("a namenode without its datanodes says %d %s", reply.status, reply.body)
	}
}

// sum adds up the samples whose names and labels begin with a prefix.
func sum(scrapes, prefix string) (total float64) {
	for line := range strings.Lines(scrapes) {
		if strings.HasPrefix(line, prefix) {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			total += value
		}
	}
	return total
}

func checkMetrics(t *testing.T, c *cluster.Cluster, site string) {
	var targets []struct{ Targets []string }
	if err := json.Unmarshal([]byte(get(t, site+"/targets").body), &targets); err != nil || len(targets) != 5 {
		t.Fatalf("a namenode, three datanodes and a mount are listed as %v: %v", targets, err)
	}
	var all string
	for _, target := range targets {
		base := "http://" + target.Targets[0]
		c.WaitFor(base+" to be ready", func() bool { return get(t, base+"/readyz").status == 200 })
		for address, status := range map[string]int{"/healthz": 200, "/metrics": 200, "/debug/pprof/heap": 401} {
			if reply := get(t, base+address); reply.status != status {
				t.Errorf("%s%s says %d %s", base, address, reply.status, reply.body)
			}
		}
		scrape, lint := get(t, base+"/metrics").body, c.Command("promtool", "check", "metrics")
		lint.Stdin, all = strings.NewReader(scrape), all+scrape
		if result := c.Exec(lint); result.Status != 0 {
			t.Errorf("promtool refuses the metrics of %s: %s", base, result.Stdout+result.Stderr)
		}
	}
	for prefix, least := range map[string]float64{
		"dfs_mount_written_bytes_total": 2e6, "dfs_mount_read_bytes_total": 2e6, "dfs_cluster_written_bytes_total": 2e6,
		"dfs_datanode_written_bytes_total": 2e6, "dfs_datanode_read_bytes_total": 2e6, "dfs_cluster_file_bytes": 2e6,
		`dfs_mount_request_duration_seconds_count{op="create"}`:    1,
		`dfs_namenode_request_duration_seconds_count{op="commit"}`: 1,
		`dfs_namenode_request_duration_seconds_count{op="stat"}`:   1,
		`dfs_datanode_operation_duration_seconds_count{op="sync"}`: 1,
	} {
		if total := sum(all, prefix); total < least {
			t.Errorf("%s is %v, and should be at least %v", prefix, total, least)
		}
	}
	checkContrib(t, c, all)
}

// checkContrib has promtool read the rules and the dashboard's queries, and sees
// that they, and the manual, name only metrics that there are.
func checkContrib(t *testing.T, c *cluster.Cluster, scrapes string) {
	for _, file := range []string{contrib + "alerts.yml", contrib + "dashboard.json", "../../docs/monitoring.md"} {
		for _, name := range regexp.MustCompile(`\bdfs_\w+`).FindAllString(read(t, file), -1) {
			if !strings.Contains(scrapes, "\n"+name) {
				t.Errorf("%s names %s, which no process has", file, name)
			}
		}
	}
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(read(t, contrib+"dashboard.json")), &dashboard); err != nil {
		t.Fatal(err)
	}
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: query_%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	c.Run("promtool", "check", "rules", write(t, c, "dashboard.yml", rules), absolute(t, contrib+"alerts.yml"))
	c.Run("promtool", "check", "config", absolute(t, contrib+"prometheus.yml"))
}

// checkAlerts plays two real scrapes to the rules: an hour of the first, and then the second.
func checkAlerts(t *testing.T, c *cluster.Cluster, healthy, troubled, dead string) {
	values := map[string][2]string{}
	for i, scrape := range []string{healthy, troubled} {
		for line := range strings.Lines(scrape) {
			if strings.HasPrefix(line, "dfs_cluster") || strings.HasPrefix(line, "dfs_namenode_leader") {
				series, value, _ := strings.Cut(strings.TrimSpace(line), " ")
				pair := values[series]
				pair[i] = strings.Replace(value, "e+", "e", 1) + "+0x60"
				values[series] = pair
			}
		}
	}
	script := fmt.Sprintf("rule_files: [%q]\ntests:\n- interval: 1m\n  input_series:\n", absolute(t, contrib+"alerts.yml"))
	for series, pair := range values {
		script += fmt.Sprintf("  - {series: %q, values: %q}\n", series, cmp.Or(pair[0], "_x61")+" "+cmp.Or(pair[1], "stale"))
	}
	// How full this machine's disk is has nothing to do with the test.
	const firing = `count by (alertname, node) (ALERTS{alertstate="firing", alertname!="DfsSpaceLow"})`
	script += fmt.Sprintf(`  promql_expr_test:
  - {expr: '%s', eval_time: 59m, exp_samples: []}
  - expr: '%[1]s'
    eval_time: 65m
    exp_samples:
    - {labels: '{alertname="DfsBlocksMissing"}', value: 1}
    - {labels: '{alertname="DfsDatanodeDead", node="%s"}', value: 1}
`, firing, dead)
	c.Run("promtool", "test", "rules", write(t, c, "alerts-test.yml", script))
}

func checkTop(t *testing.T, c *cluster.Cluster) {
	writer := c.Background("writer", c.Script("while [ ! -e stop ]; do head -c 50000 /dev/zero >> $M/busy; sleep 0.1; done"))
	busy := regexp.MustCompile(`(?m)^\d+ +[1-9]\d* +\S+ +[1-9]\S+ +\S+ +\S+ +mount on /`)
	c.WaitFor("dfs top to show the mount writing", func() bool { return busy.MatchString(c.Run("dfs", "top", "-n", "1", "--interval", "500ms")) })
	if result := c.Exec(c.As(cluster.Nobody, c.Command("dfs", "top", "-n", "1"))); !strings.Contains(result.Stderr, "admin role") {
		t.Errorf("an ordinary user's dfs top: %+v", result)
	}
	write(t, c, "stop", "")
	if err := writer.Wait(); err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func write(t *testing.T, c *cluster.Cluster, name, text string) string {
	t.Helper()
	name = filepath.Join(c.Dir, name)
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return name
}

func absolute(t *testing.T, name string) string {
	t.Helper()
	name, err := filepath.Abs(name)
	if err != nil {
		t.Fatal(err)
	}
	return name
}
