//go:build interop

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"dfs/internal/require"
	"dfs/test/cluster"
)

// writeSite writes one of Hadoop's XML files, from settings of the form NAME=VALUE.
func writeSite(t *testing.T, file string, settings ...string) {
	text := "<configuration>\n"
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		text += fmt.Sprintf("<property><name>%s</name><value>%s</value></property>\n", name, value)
	}
	require.OK(t, os.MkdirAll(filepath.Dir(file), 0o755))
	require.OK(t, os.WriteFile(file, []byte(text+"</configuration>\n"), 0o644))
}

// useJars gives scripts $JAVA, which runs with the jars of a pom.xml and the folder conf. Only the
// given host names exist for it, so it looks none up elsewhere.
func useJars(t *testing.T, c *cluster.Cluster, name, hosts string) (jars string) {
	jars = strings.TrimSpace(c.Shell("$HERE/classpath " + name))
	c.Shell(`mkdir -p conf; cp $HERE/hadoop/conf/log4j.properties conf; printf "127.0.0.1 localhost $(hostname)\n` + hosts + `" > hosts`)
	t.Setenv("JAVA_TOOL_OPTIONS", os.Getenv("JAVA_TOOL_OPTIONS")+" -Djdk.net.hosts.file="+c.Dir+"/hosts")
	t.Setenv("CLASSPATH", c.Dir+"/conf:"+jars)
	java := "java -Xmx700m"
	for _, opened := range []string{"java.lang", "java.lang.reflect", "java.nio", "java.util", "sun.nio.ch", "jdk.internal.misc"} {
		java += " --add-opens=java.base/" + opened + "=ALL-UNNAMED"
	}
	t.Setenv("JAVA", java)
	return jars
}

func freePort(t *testing.T) string { return strings.TrimPrefix(cluster.FreeAddress(t), "127.0.0.1:") }

func TestHBase(t *testing.T) {
	t.Run("a restart of the gateway", func(t *testing.T) { checkHBase(t, syscall.SIGTERM) })
	t.Run("a crash of the gateway", func(t *testing.T) { checkHBase(t, syscall.SIGKILL, "dfs.client.retry.policy.enabled=true") })
}

// checkHBase ends the gateway with a signal, and kills a datanode, the leading namenode and then HBase itself, while rows are being written.
func checkHBase(t *testing.T, signal syscall.Signal, settings ...string) {
	c := startHDFS(t, cluster.Options{Namenodes: 3, Settings: []string{"replication=3"}})
	gateway := activate(t, c)
	useJars(t, c, "hbase", "")
	writeSite(t, c.Dir+"/conf/hbase-site.xml", append(settings, "hbase.rootdir="+os.Getenv("FS")+"/hbase",
		// The rest keeps this HBase apart from any other.
		"hbase.tmp.dir="+c.Dir+"/hbase", "hbase.zookeeper.property.clientPort="+freePort(t),
		"hbase.master.port="+freePort(t), "hbase.regionserver.port="+freePort(t), "hbase.master.info.port=-1", "hbase.regionserver.info.port=-1",
		"hbase.master.ipc.address=127.0.0.1", "hbase.regionserver.ipc.address=127.0.0.1")...)
	startHBase := func() *cluster.Process {
		return c.Background("hbase", c.Script(`exec $JAVA org.apache.hadoop.hbase.master.HMaster start`))
	}
	hbase := startHBase()
	writer := c.Background("writer", c.Script(`exec $JAVA $HERE/hbase/Rows.java write`))
	acknowledged := func() int { return strings.Count(writer.Log(), "acknowledged") }
	awaitRows := func() {
		deadline := time.Now().Add(10 * time.Minute) // HBase takes longer to start than cluster.Patience
		for want := acknowledged() + 200; acknowledged() < want; time.Sleep(50 * time.Millisecond) {
			if writer.Exited() || hbase.Exited() || time.Now().After(deadline) {
				t.Fatalf("the writing has stopped after %d rows", acknowledged())
			}
		}
	}
	awaitRows()
	gateway.Restart(signal)
	awaitRows()
	holders := c.Shell(`getfattr --absolute-names --only-values -n user.dfs.blocks $(ls -S $M/hbase/WALs/*/* | head -n 1)`)
	c.Kill(strings.TrimSpace(holders[strings.LastIndex(holders, "/")+1:]))
	awaitRows()
	c.Kill(c.Status().Leader)
	awaitRows()
	hbase.Kill()
	writer.Kill()

	startHBase()
	t.Logf("HBase acknowledged %d rows", acknowledged())
	expect(t, c, fmt.Sprint(`$JAVA $HERE/hbase/Rows.java check `, acknowledged()), fmt.Sprintln(acknowledged()))
}
