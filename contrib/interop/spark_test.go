//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"dfs/test/cluster"
)

// TestSpark gives each of two datanodes a host name of its own, on loopback, and a
// Spark worker there. Each file has one replica, so only one worker is near it.
func TestSpark(t *testing.T) {
	venv := fetch(t, "python")
	c := start(t, cluster.Options{Datanodes: 2})
	t.Setenv("SPARK_HOME", strings.TrimSpace(c.Shell("echo "+venv+"/lib/*/site-packages/pyspark")))
	t.Setenv("PYSPARK_PYTHON", venv+"/bin/python")
	t.Setenv("SPARK_LOCAL_IP", "127.0.0.1")
	t.Setenv("MASTER", cluster.FreeAddress(t))

	const daemon = `exec $SPARK_HOME/bin/spark-class org.apache.spark.deploy.`
	c.Background("master", c.Script(`SPARK_MASTER_OPTS=-Dspark.master.rest.enabled=false `+daemon+
		`master.Master --host 127.0.0.1 --port ${MASTER#*:} --webui-port 0`))
	hosts := map[string]string{"dn1": "127.0.0.11", "dn2": "127.0.0.12"}
	for node, host := range hosts {
		c.Shell(fmt.Sprintf(`echo 'host = "%s"' >> $DATA/%s/node.toml`, host, node))
		c.Restart(node)
		c.WaitForState(node, "live")
		c.Background("worker-"+node, c.Script(`SPARK_LOCAL_IP=`+host+` `+daemon+
			`worker.Worker spark://$MASTER --host `+host+` --cores 1 --memory 1g --webui-port 0 --work-dir work-`+node))
	}

	expect(t, c, `
		mkdir $M/events
		$SPARK_HOME/bin/spark-submit --master spark://$MASTER --total-executor-cores 2 $(printf -- '--conf spark.%s ' \
			ui.enabled=false hadoop.dfs.replication=1 sql.shuffle.partitions=1 sql.files.openCostInBytes=128m \
			locality.wait=10m scheduler.minRegisteredResourcesRatio=1 scheduler.maxRegisteredResourcesWaitingTime=10m \
			eventLog.enabled=true eventLog.dir=$FS/events eventLog.compress=false eventLog.rolling.enabled=false) \
			$EXAMPLES/spark/sales.py $FS/sales
		ls $M/sales
	`, "50%+; 150005000\nNew York 149985000\nŁódź 149995000\n_SUCCESS\nshop=50%25+;\nshop=New York\nshop=Łódź\n")

	files := map[string]int{}
	for line := range strings.Lines(c.Shell(`getfattr --absolute-names --only-values -n user.dfs.blocks $M/sales/*/*.parquet`)) {
		files["NODE_LOCAL on "+hosts[strings.TrimSpace(line[strings.LastIndex(line, "/")+1:])]]++
	}
	tasks := scans(t, c.Shell("cat $M/events/*"))
	if t.Logf("tasks that read a file: %v", tasks); !maps.Equal(tasks, files) {
		t.Errorf("want a task beside each file: %v", files)
	}
}

// scans counts the tasks that read files, by their locality and host.
func scans(t *testing.T, eventLog string) map[string]int {
	counts := map[string]int{}
	for line := range strings.Lines(eventLog) {
		var event struct {
			Task    struct{ Locality, Host string } `json:"Task Info"`
			Metrics struct {
				Input struct {
					Bytes int `json:"Bytes Read"`
				} `json:"Input Metrics"`
			} `json:"Task Metrics"`
		}
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			t.Fatal(err)
		}
		if event.Metrics.Input.Bytes > 0 {
			counts[event.Task.Locality+" on "+event.Task.Host]++
		}
	}
	return counts
}
