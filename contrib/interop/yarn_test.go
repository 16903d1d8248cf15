//go:build interop

package interop

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"dfs/test/cluster"
)

// TestTeraSortOnYARN gives each of two datanodes a host name of its own, on loopback, and a node
// manager there. Each block has one replica. The gateway restarts while the job runs.
func TestTeraSortOnYARN(t *testing.T) {
	c := startHDFS(t, cluster.Options{Datanodes: 2})
	service := activate(t, c)
	jars := useJars(t, c, "yarn", `127.0.0.11 worker1\n127.0.0.12 worker2\n`)
	t.Setenv("JAVA_HOME", strings.TrimSpace(c.Shell(`dirname $(dirname $(readlink -f $(which java)))`)))
	writeSite(t, c.Dir+"/conf/core-site.xml", "fs.defaultFS="+os.Getenv("FS"), "hadoop.tmp.dir="+c.Dir+"/hadoop")
	writeSite(t, c.Dir+"/conf/capacity-scheduler.xml", "yarn.scheduler.capacity.root.queues=default", "yarn.scheduler.capacity.root.default.capacity=100")
	writeSite(t, c.Dir+"/conf/mapred-site.xml", "mapreduce.application.classpath="+jars, "mapreduce.shuffle.port=0")
	yarn := []string{
		"yarn.application.classpath=" + jars, "yarn.nodemanager.env-whitelist=JAVA_HOME,JAVA_TOOL_OPTIONS,PATH",
		"yarn.nodemanager.aux-services=mapreduce_shuffle",
		"yarn.nodemanager.vmem-check-enabled=false", "yarn.nodemanager.disk-health-checker.enable=false", "yarn.nodemanager.resource.memory-mb=12288",
		"yarn.nodemanager.localizer.address=127.0.0.1:0", "yarn.nodemanager.webapp.address=127.0.0.1:0",
	}
	for _, kind := range []string{"", "scheduler.", "resource-tracker.", "admin.", "webapp."} {
		yarn = append(yarn, "yarn.resourcemanager."+kind+"address="+cluster.FreeAddress(t))
	}
	writeSite(t, c.Dir+"/conf/yarn-site.xml", append(yarn, "yarn.resourcemanager.connect.retry-interval.ms=1000", "yarn.resourcemanager.connect.max-wait.ms=120000")...)

	const daemon = `exec $JAVA org.apache.hadoop.yarn.server.`
	c.Background("resourcemanager", c.Script(daemon+"resourcemanager.ResourceManager"))
	for _, n := range []string{"1", "2"} {
		c.Shell(fmt.Sprintf(`echo 'host = "worker%s"' >> $DATA/dn%[1]s/node.toml`, n))
		c.Restart("dn" + n)
		c.WaitForState("dn"+n, "live")
		c.Background("nodemanager", c.Script(strings.ReplaceAll(daemon+`nodemanager.NodeManager -D yarn.nodemanager.hostname=workerN `+
			`-D yarn.nodemanager.local-dirs=$PWD/workerN -D yarn.nodemanager.log-dirs=$PWD/workerN-logs`, "workerN", "worker"+n)))
	}
	const example = `$JAVA org.apache.hadoop.examples.ExampleDriver `
	c.Shell(example + `teragen -D dfs.replication=1 -D dfs.blocksize=1m 60000 /unsorted
		until $JAVA org.apache.hadoop.yarn.client.cli.NodeCLI -list | grep -x 'Total Nodes:2'; do ((SECONDS < 300)); sleep 1; done
		echo log4j.logger.org.apache.hadoop.mapreduce.Job=INFO >> conf/log4j.properties`)

	job := c.Background("job", c.Script(example+`terasort -D mapreduce.framework.name=yarn -D mapreduce.job.reduces=2 -D mapreduce.task.io.sort.mb=10 /unsorted /sorted`))
	for restarted := false; !job.Exited(); time.Sleep(100 * time.Millisecond) {
		if !restarted && strings.Contains(job.Log(), "map 0%") {
			service.Restart(syscall.SIGTERM)
			restarted = true
		}
	}
	if err := job.Wait(); err != nil {
		t.Fatalf("%v\n%s", err, c.TryShell("tail -n 20 worker*-logs/*/*/{stderr,syslog}").Stdout)
	}
	counter := func(name string) int {
		number, _ := strconv.Atoi(strings.TrimPrefix(regexp.MustCompile(name+`=\d+`).FindString(job.Log()), name+"="))
		return number
	}
	maps, local := counter("Launched map tasks"), counter("Data-local map tasks")
	// YARN's scheduler waits only a moment for the right node.
	if t.Logf("%d of %d map tasks ran beside their block", local, maps); maps == 0 || local*3 < maps*2 || counter("Failed map tasks") > 0 {
		t.Error("want at least two in three, and no failure")
	}
	expect(t, c, example+`teravalidate /sorted /report >&2; cut -f 1 $M/report/part-*; cat $M/sorted/part-* | wc -c`, "checksum\n6000000\n")
}
