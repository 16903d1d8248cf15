//go:build interop

package interop

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"dfs/internal/require"
	"dfs/test/activation"
	"dfs/test/cluster"
)

// startHDFS is start, but $FS is the hdfs:// URI of dfs up's gateway, and Hadoop has no token.
func startHDFS(t *testing.T, options cluster.Options) *cluster.Cluster {
	c := start(t, options)
	t.Setenv("FS", c.Status().HDFS)
	require.OK(t, os.Unsetenv("HADOOP_TOKEN_FILE_LOCATION"))
	return c
}

// activate starts another gateway as systemd would, and makes it $FS.
func activate(t *testing.T, c *cluster.Cluster) *activation.Service {
	c.Shell("mkdir gateway")
	service := activation.Start(t, c, "gateway", "hdfs", "--folder", "gateway")
	t.Setenv("FS", "hdfs://"+service.Address)
	return service
}

func TestHDFSShell(t *testing.T) {
	c := startHDFS(t, cluster.Options{})
	expect(t, c, `
		mkdir -p tree/'a b'
		for name in '100%' 'a+b' 'a b/żółć 日本'; do echo "$name" > "tree/$name"; done
		seq 500000 > tree/large
		: > tree/empty
		echo more > more
		java -cp "$(hadoop classpath)" $HERE/gateway/Commands.java $FS <<-END | sed -E "s|$FS||; s|[ 	]+| |g; s| [0-9]+-[0-9-]+ [0-9:]+ | |"
			-D dfs.blocksize=1m -put tree /put
			-get /put got
			-appendToFile more /put/a+b
			-truncate -w 6 /put/a+b
			-cat /put/a+b
			-setfacl -m user:nobody:r-- /put/empty
			-getfacl /put/empty
			-setfattr -n user.k -v v /put/empty
			-getfattr -d /put/empty
			-setrep 2 /put/large
			-createSnapshot /put s
			-ls /put/.snapshot/s
			-deleteSnapshot /put s
			-count /put
			-D fs.trash.interval=60 -rm -r /put
			-ls /
		END
		diff -r tree got
		dfs trash restore /put > /dev/null
		cmp tree/large $M/put/large

		mkdir $M/odd; echo colon > $M/odd/12:30; echo latin > $M/odd/$'caf\xe9'
		hadoop fs -cat "$FS/odd/*"
		echo secret > $M/private; chmod 600 $M/private
		cp -r "$(dirname "$("$HERE/classpath")")" jars
		cp $HERE/hadoop/conf/* jars
		HADOOP_USER_NAME=root setpriv --reuid 65534 --regid 65534 --clear-groups \
			java -cp 'jars:jars/*' org.apache.hadoop.fs.FsShell -cat $FS/private 2>&1 | grep -o 'secret\|^cat: .*ermission denied' | cut -c 1-13 || true
	`, `Truncated /put/a+b to length: 6
a+b
mo# file: /put/empty
# owner: root
# group: root
user::rw-
user:nobody:r--
group::r--
mask::r--
other::r--

# file: /put/empty
user.k="v"
Replication 2 set: /put/large
Created snapshot /put/.snapshot/s
Found 5 items
-rw-r--r-- 3 root root 5 /put/.snapshot/s/100%
drwxr-xr-x - root root 0 /put/.snapshot/s/a b
-rw-r--r-- 3 root root 6 /put/.snapshot/s/a+b
-rw-r--r--+ 3 root root 0 /put/.snapshot/s/empty
-rw-r--r-- 2 root root 3388895 /put/.snapshot/s/large
Deleted snapshot s under /put
 2 5 3388926 /put
colon
latin
cat: /private
`)
}

func TestSnapshotTools(t *testing.T) {
	c := startHDFS(t, cluster.Options{})
	expect(t, c, `
		mkdir $M/d; touch $M/d/old
		dfs snapshot create /d s > /dev/null
		rm $M/d/old; touch $M/d/new
		tool() { hadoop org.apache.hadoop.hdfs.tools.snapshot.$1 -fs $FS "${@:2}" | awk 'NF {print $1, $NF}'; }
		tool LsSnapshottableDir
		tool LsSnapshot /d
		tool SnapshotDiff /d s . | tail -n +2
	`, "drwxr-xr-x /d\ndrwxr-xr-x /d/.snapshot/s\n+ ./new\n- ./old\n")
}

// TestDistCp copies both ways. DistCp compares each copy's checksum with the original's.
func TestDistCp(t *testing.T) {
	c := startHDFS(t, cluster.Options{})
	c.Background("hdfs", c.Script(`$HERE/hdfs up hdfs 1 > hdfs.uri || { touch hdfs.failed; exit 1; }; exec sleep infinity`))
	expect(t, c, `
		mkdir -p tree/sub
		seq 1000000 > numbers
		for size in 0 513 1048576 2500000; do head -c $size numbers > tree/sub/$size; done
		until [ -s hdfs.uri ]; do [ ! -e hdfs.failed ]; sleep 0.5; done
		HDFS=$(cat hdfs.uri)
		hadoop fs -D dfs.blocksize=1m -D dfs.replication=1 -put tree $HDFS/tree
		hadoop org.apache.hadoop.tools.DistCp -pbpt $HDFS/tree $FS/tree >&2
		diff -r tree $M/tree
		hadoop org.apache.hadoop.tools.DistCp -D dfs.replication=1 -D dfs.checksum.combine.mode=COMPOSITE_CRC $FS/tree $HDFS/back >&2
		hadoop fs -get $HDFS/back back
		diff -r tree back
		hadoop fs -checksum "$HDFS/tree/sub/*" "$FS/tree/sub/*" | sed 's|.*/||' | sort | uniq -c | awk '{print $1, $2}'
	`, "2 0\n2 1048576\n2 2500000\n2 513\n")
}

func TestNativeClients(t *testing.T) {
	t.Setenv("PYTHON", fetch(t, "python")+"/bin/python")
	c := startHDFS(t, cluster.Options{})
	expect(t, c, `$PYTHON $HERE/gateway/native.py $FS $M`, "ok\n")
	expect(t, c, `go run -C $HERE/colinmarc . ${FS#hdfs://} $M`, "ok\n")
}

func TestSparkOnHDFS(t *testing.T) {
	venv := fetch(t, "python")
	c := startHDFS(t, cluster.Options{})
	t.Setenv("SPARK_HOME", strings.TrimSpace(c.Shell("echo "+venv+"/lib/*/site-packages/pyspark")))
	t.Setenv("PYSPARK_PYTHON", venv+"/bin/python")
	t.Setenv("SPARK_LOCAL_IP", "127.0.0.1")
	expect(t, c, `
		$SPARK_HOME/bin/spark-submit --master 'local[2]' --conf spark.ui.enabled=false --conf spark.sql.shuffle.partitions=1 \
			$HERE/gateway/streaming.py $FS/spark
		ls $M/spark/checkpoint/commits
	`, "1000 499500\n2000 1999000\n0\n1\n")
}

// TestJavaOutlivesTheGateway restarts the gateway under a program that is always writing, reading and renaming.
func TestJavaOutlivesTheGateway(t *testing.T) {
	c := startHDFS(t, cluster.Options{})
	service := activate(t, c)
	for signal, settings := range map[syscall.Signal]string{syscall.SIGTERM: "", syscall.SIGKILL: "dfs.client.retry.policy.enabled"} {
		c.Shell("rm -f stop")
		program := c.Background("program", c.Script(`exec java -cp "$(hadoop classpath)" $HERE/gateway/Busy.java $FS/busy stop `+settings))
		for range 3 {
			rounds := strings.Count(program.Log(), "round")
			c.WaitFor("two more rounds", func() bool { return program.Exited() || strings.Count(program.Log(), "round") >= rounds+2 })
			service.Restart(signal)
		}
		c.Shell("touch stop")
		if err := program.Wait(); err != nil {
			t.Errorf("after the gateway was %v: %v", signal, err)
		}
	}
}
