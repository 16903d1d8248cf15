//go:build interop

// Package interop runs other projects' clients against real clusters: see make interop.
package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"dfs/test/cluster"
)

// start returns a cluster whose scripts have hadoop, $FS (the cluster's URI), $URL,
// $HERE, $EXAMPLES, and a token both in $DFS_TOKEN and where Hadoop looks for one.
func start(t *testing.T, options cluster.Options) *cluster.Cluster {
	here, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	fetch(t, "classpath")
	options.Timeout = 30 * time.Minute
	c := cluster.Start(t, options)
	url := c.Status().HTTP
	for name, value := range map[string]string{
		"HERE": here, "EXAMPLES": filepath.Join(here, "../examples"), "PATH": filepath.Join(here, "hadoop") + ":" + os.Getenv("PATH"),
		"URL": url, "FS": strings.Replace(url, "http", "webhdfs", 1),
		"DFS_TOKEN": strings.TrimSpace(c.Run("dfs", "token")), "HADOOP_TOKEN_FILE_LOCATION": filepath.Join(c.Dir, "token"),
		"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Djava.io.tmpdir=" + c.Dir,
	} {
		t.Setenv(name, value)
	}
	c.Shell("dfs token --hadoop token")
	return c
}

// fetch runs one of the scripts here that fill the cache, and returns what it prints.
func fetch(t *testing.T, script string, args ...string) string {
	command := exec.Command("./"+script, args...)
	command.Stderr = os.Stderr
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	return strings.TrimSpace(string(out))
}

// expect runs a script, which must succeed and print just that.
func expect(t *testing.T, c *cluster.Cluster, script, want string) {
	t.Helper()
	if got := c.TryShell(script); got.Status != 0 || got.Stdout != want {
		t.Errorf("exit status %d, and printed\n%s\ninstead of\n%s\n%s", got.Status, got.Stdout, want, got.Stderr)
	}
}

func TestHadoopShell(t *testing.T) {
	c := start(t, cluster.Options{})
	expect(t, c, `
		mkdir -p tree/'a b'
		for name in '100%' '%41' 'a+b' 'a;b=c' 'a b/żółć 日本'; do echo "$name" > "tree/$name"; done
		seq 500000 > tree/large
		: > tree/empty
		hadoop fs -D dfs.blocksize=1m -put tree $FS/put
		diff -r tree $M/put
		cp -r tree $M/mounted
		hadoop fs -get $FS/mounted got
		diff -r tree got
		dfs fs -get /put gotten
		diff -r tree gotten
		hadoop fs -ls -R $FS/put | sed -E "s|  *| |g; s| [0-9-]+ [0-9:]+ $FS||"
		hadoop fs -rm -r $FS/put | sed "s|$FS||"
		dfs trash restore /put > /dev/null
		diff -r tree $M/put
		dfs token revoke $(dfs token ls | awk 'END {print $1}') > /dev/null
		hadoop fs -ls $FS/ 2>&1 | grep -o 'unknown, expired or revoked' || true
	`, `-rw-r--r-- 3 root root 4/put/%41
-rw-r--r-- 3 root root 5/put/100%
drwxr-xr-x - root root 0/put/a b
-rw-r--r-- 3 root root 20/put/a b/żółć 日本
-rw-r--r-- 3 root root 4/put/a+b
-rw-r--r-- 3 root root 6/put/a;b=c
-rw-r--r-- 3 root root 0/put/empty
-rw-r--r-- 3 root root 3388895/put/large
Deleted /put
unknown, expired or revoked
`)
}

func TestChecksumsAreThoseOfHDFS(t *testing.T) {
	c := start(t, cluster.Options{})
	c.Background("hdfs", c.Script(`$HERE/hdfs up hdfs 1 > hdfs.uri || { touch hdfs.failed; exit 1; }; exec sleep infinity`))
	expect(t, c, `
		mkdir sums $M/sums
		seq 1000000 > numbers
		for size in 0 1 513 1048576 1048577 2500000 5000000; do head -c $size numbers > sums/$size; done
		setfattr -n user.dfs.block_size -v 1m $M/sums
		cp sums/* $M/sums
		until [ -s hdfs.uri ]; do [ ! -e hdfs.failed ]; sleep 0.5; done
		hadoop fs -D dfs.blocksize=1m -D dfs.replication=1 -put sums $(cat hdfs.uri)/
		hadoop fs -checksum "$(cat hdfs.uri)/sums/*" "$FS/sums/*" | sed 's|.*/||' | sort | uniq -c | awk '{print $1, $2}'
	`, "2 0\n2 1\n2 1048576\n2 1048577\n2 2500000\n2 5000000\n2 513\n")
}

func TestHadoopOverHTTPS(t *testing.T) {
	c := start(t, cluster.Options{Datanodes: 1}) // only for its janitor
	c.Shell("dfs init --dir nn --name nn1 --address " + cluster.FreeAddress(t) + " --admin-dir admin")
	c.Spawn("secure-nn", "namenode", "nn").WaitForLog("msg=serving")
	c.Shell("dfs invite datanode --cluster admin | dfs join --dir dn --name dn1 --address " + cluster.FreeAddress(t))
	c.Spawn("secure-dn", "datanode", "dn").WaitForLog("msg=serving")
	expect(t, c, `
		export DFS_CLUSTER=$PWD/admin
		dfs token ca > dfs.pem
		keytool -importcert -noprompt -alias dfs -file dfs.pem -keystore dfs.jks -storepass changeit
		mkdir conf
		echo "<configuration>
			<property><name>ssl.client.truststore.location</name><value>$PWD/dfs.jks</value></property>
			<property><name>ssl.client.truststore.password</name><value>changeit</value></property>
		</configuration>" > conf/ssl-client.xml
		export HADOOP_CLASSPATH=conf
		FS=$(dfs token --hadoop token 2>&1 | grep -o 'swebhdfs://.*')
		hadoop fs -put dfs.pem $FS
		hadoop fs -cat ${FS}dfs.pem | cmp dfs.pem
	`, "")
}

func TestHadoopFailsOverWithinANameservice(t *testing.T) {
	c := start(t, cluster.Options{Namenodes: 3, Datanodes: 1})
	status := c.Status()
	settings := "-D dfs.nameservices=dfs -D dfs.ha.namenodes.dfs=" + status.Leader + ",nn1,nn2,nn3" +
		" -D dfs.client.failover.proxy.provider.dfs=org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
	for _, node := range status.Namenodes {
		settings += " -D dfs.namenode.http-address.dfs." + node.Name + "=" + strings.TrimPrefix(node.HTTP, "http://")
	}
	c.Shell("dfs token --hadoop token --service dfs; echo kept > $M/f")
	c.Kill(status.Leader)
	expect(t, c, "hadoop fs "+settings+" -cat webhdfs://dfs/f", "kept\n")
}

func TestMapReduce(t *testing.T) {
	c := start(t, cluster.Options{Settings: []string{"block_size=1MiB"}})
	c.Shell(`mkdir $M/in; yes 'to be or not to be' | head -n 150000 > $M/in/long || true; echo 'or else' > $M/in/short`)
	t.Run("WordCount", func(t *testing.T) {
		expect(t, c, `hadoop org.apache.hadoop.examples.ExampleDriver wordcount $FS/in $FS/words; cat $M/words/part-*`,
			"be\t300000\nelse\t1\nnot\t150000\nor\t150001\nto\t300000\n")
	})
	t.Run("TeraSort", func(t *testing.T) {
		expect(t, c, `
			example() { hadoop org.apache.hadoop.examples.ExampleDriver $1 -D fs.defaultFS=$FS -D dfs.blocksize=1m "${@:2}" >&2; }
			example teragen -D mapreduce.job.maps=2 50000 /unsorted
			example terasort -D mapreduce.job.reduces=3 /unsorted /sorted
			example teravalidate /sorted /report
			hadoop org.apache.hadoop.examples.terasort.TeraChecksum $FS/unsorted $FS/sum >&2
			cut -f 1 $M/report/part-*
			[ "$(cut -f 2 $M/report/part-*)" = "$(cut -f 2 $M/sum/part-*)" ]
			cat $M/sorted/part-* | wc -c
		`, "checksum\n5000000\n")
	})
	t.Run("Example", func(t *testing.T) {
		expect(t, c, `
			javac -cp "$(hadoop classpath)" -d classes $EXAMPLES/mapreduce/LineLengths.java && jar cf job.jar -C classes .
			hadoop jar job.jar LineLengths $FS/in $FS/lengths
			cat $M/lengths/part-*
		`, "7\t1\n18\t150000\n")
	})
}

func TestJavaClient(t *testing.T) {
	c := start(t, cluster.Options{Datanodes: 5})
	expect(t, c, `java -cp "$(hadoop classpath)" $EXAMPLES/java/Tour.java $FS/tour; cat $M/tour/greeting`,
		"greeting: 16 bytes, 3 replicas\nfrom Java\nhello\nfrom Java\n")
	expect(t, c, `java -cp "$(hadoop classpath)" $HERE/contract/Operations.java $FS`, "ok\n")
}

func TestPythonClients(t *testing.T) {
	t.Setenv("PYTHON", fetch(t, "python")+"/bin/python")
	c := start(t, cluster.Options{})
	expect(t, c, `$PYTHON $EXAMPLES/python/tour.py $URL /tour`, "['greeting', 'shout']\nFROM PYTHON\n")
	expect(t, c, `$PYTHON $HERE/clients.py $URL $M`, "ok\n")
}
