package webhdfs_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"dfs/internal/health"
	"dfs/test/cluster"
)

func TestUploads(t *testing.T) {
	c := start(t, cluster.Options{Datanodes: 3, Settings: []string{"lease_timeout=5s"}})
	c.run("ThatBreakOffChangeNothing", brokenUploads)
	c.run("ThatAreCommittedInPartAreTakenBack", committedInPart)
	c.run("RaceForAName", raceForAName)
	c.run("AppendOneAtATime", concurrentAppends)
	c.run("FromHadoopHaveANameAtOnce", uploadFromHadoop)
	c.run("StopAtAQuota", stopAtQuota)
	c.run("WhoseServerDiesLeaveNothing", serverDies)
}

func brokenUploads(c caller) {
	c.script(`PUT /broken/old?op=CREATE precious => 201`)
	for framing, body := range map[string]string{"Content-Length: 100": "part", chunked: "4\r\npart\r\n", chunked + " ": "4\r\npart\r\nzz\r\n"} {
		for _, call := range [][2]string{{"PUT", "old?op=CREATE&overwrite=true"}, {"PUT", "new?op=CREATE"}, {"POST", "old?op=APPEND"}} {
			u := c.beginUpload(call[0], c.locate(call[0], "/broken/"+call[1]), framing)
			u.send(body)
			c.must(u.conn.CloseWrite())
			if status := u.status(); status < 400 {
				c.t.Errorf("%s, with %s: %d", call[1], framing, status)
			}
			c.script(`
				GET /broken/old?op=OPEN => 200 precious !part
				GET /broken/new?op=GETFILESTATUS => 404`)
		}
	}
}

func (c caller) waitForLength(name string, length int) {
	c.WaitFor(name+" to grow", func() bool {
		return strings.Contains(c.do("GET", name+"?op=GETFILESTATUS", "").body, fmt.Sprintf(`"length":%d,`, length))
	})
}

func committedInPart(c caller) {
	c.script(`PUT /partly?op=CREATE old => 201`)
	u := c.beginUpload("POST", c.locate("POST", "/partly?op=APPEND"), chunked)
	u.chunk("part")
	c.waitForLength("/partly", 7)
	u.conn.Close()
	c.script(`
		POST /partly?op=APPEND next => 200
		GET /partly?op=OPEN => 200 oldnext`)

	u = c.beginUpload("POST", c.locate("POST", "/partly?op=APPEND"), chunked)
	u.chunk("1")
	c.waitForLength("/partly", 8)
	c.script(`DELETE /partly?op=DELETE => 200 true`)
	u.chunk("2")
	u.chunk("")
	if u.status() != http.StatusNotFound {
		c.t.Error("an append to a deleted file was acknowledged")
	}
}

func raceForAName(c caller) {
	slow := c.beginUpload("PUT", c.locate("PUT", "/raced?op=CREATE"), chunked)
	slow.chunk("slow")
	c.script(`PUT /raced?op=CREATE fast => 201`)
	slow.chunk("")
	if slow.status() != http.StatusForbidden {
		c.t.Error("both uploads got the name")
	}
	c.script(`GET /raced?op=OPEN => 200 fast`)
}

func concurrentAppends(c caller) {
	const size = 600_000 // several reads
	c.script(`PUT /shared?op=CREATE => 201`)
	location := c.locate("POST", "/shared?op=APPEND")
	var appends errgroup.Group
	for _, letter := range "abcd" {
		appends.Go(func() error {
			response, err := c.begin("POST", location, strings.NewReader(strings.Repeat(string(letter), size)))
			if err != nil {
				return err
			}
			return response.Body.Close()
		})
	}
	c.must(appends.Wait())
	got := c.do("GET", "/shared?op=OPEN", "").body
	for _, letter := range "abcd" {
		if !strings.Contains(got, strings.Repeat(string(letter), size)) {
			c.t.Errorf("the run of %c is not whole, among %d bytes", letter, len(got))
		}
	}
}

func uploadFromHadoop(c caller) {
	c.hadoop = true
	location := c.locate("PUT", "/hadoop/f?op=CREATE")
	c.script(`
		PUT /hadoop/f?op=SETPERMISSION&permission=600 => 200
		PUT /hadoop/f?op=RENAME&destination=/hadoop/g => 200 true`)
	if got := c.step("PUT", location, strings.NewReader("precious")); got.status != http.StatusCreated {
		c.t.Fatal(got)
	}
	c.script(`GET /hadoop/g?op=GETFILESTATUS => 200 "length":8 "permission":"600"`)

	for name, left := range map[string]string{"g": "precious", "new": ""} {
		u := c.beginUpload("PUT", c.locate("PUT", "/hadoop/"+name+"?op=CREATE&overwrite=true"), chunked)
		u.chunk("part")
		c.must(u.conn.CloseWrite())
		if status, got := u.status(), c.do("GET", "/hadoop/"+name+"?op=OPEN", "").body; status < 400 || got != left {
			c.t.Errorf("a broken upload to %s got %d, and left %q", name, status, got)
		}
	}
}

func stopAtQuota(c caller) {
	c.script(`
		PUT /limited?op=MKDIRS => 200
		PUT /limited?op=SETQUOTA&storagespacequota=5 => 200`)
	u := c.beginUpload("PUT", c.locate("PUT", "/limited/f?op=CREATE"), "Content-Length: 1000000000")
	u.send("too much")
	if u.status() != http.StatusForbidden {
		c.t.Error("an upload went on past its quota")
	}
}

func serverDies(c caller) {
	blocks := c.Status().Blocks
	location := c.locate("PUT", "/broken/old?op=CREATE&overwrite=true")
	u := c.beginUpload("PUT", location, chunked)
	u.chunk("part")
	c.WaitForStatus("the upload to have a block", func(s health.Status) bool { return s.Blocks > blocks })
	node := c.nodeAt(location)
	c.Kill(node)
	c.WaitForStatus("the upload's block to be freed", func(s health.Status) bool { return s.Blocks <= blocks })
	c.WaitForState(node, "stale")
	for range 10 {
		c.script(`
			GET /broken/old?op=OPEN => 200 precious
			PUT /after?op=CREATE&overwrite=true x => 201`)
	}
}

func TestAnyNamenodeServesAcrossAFailover(t *testing.T) {
	c := start(t, cluster.Options{Namenodes: 3, Datanodes: 2})
	before := c.Status()
	u := c.beginUpload("PUT", c.locate("PUT", "/f?op=CREATE"), chunked)
	u.chunk("before,")
	c.Kill(before.Leader)
	for _, node := range before.Namenodes {
		c.url = node.HTTP
		if node.Name != before.Leader {
			c.script("PUT /" + node.Name + "?op=CREATE x => 201")
		}
	}
	u.chunk("after")
	u.chunk("")
	if u.status() != http.StatusCreated {
		t.Error("an upload did not outlast the failover")
	}
	c.Restart(before.Leader)
	c.WaitForStatus("the leader to hear of the web address", func(s health.Status) bool {
		return !slices.ContainsFunc(s.Namenodes, func(node health.Namenode) bool { return node.HTTP == "" })
	})
	for _, node := range c.Status().Namenodes {
		c.url = node.HTTP
		c.script(`GET /f?op=OPEN => 200 before,after`)
	}
}

func TestAReadThatFailsIsBrokenOff(t *testing.T) {
	c := start(t, cluster.Options{Datanodes: 2, Settings: []string{"io_timeout=3s", "block_size=1MiB", "replication=1"}})
	c.Shell("head -c 1M /dev/urandom > $M/f")
	location := c.locate("GET", "/f?op=OPEN")
	other := "dn1"
	if c.nodeAt(location) == other {
		other = "dn2"
	}
	c.WaitFor("a block on the other datanode", func() bool {
		return strings.Contains(c.Shell("head -c 1M /dev/urandom >> $M/f; getfattr --absolute-names -n user.dfs.blocks $M/f"), other)
	})
	c.Kill(other)
	response, err := c.begin("GET", location, nil)
	c.must(err)
	defer response.Body.Close()
	if n, err := io.Copy(io.Discard, response.Body); err == nil {
		t.Errorf("a file with a missing block ended cleanly after %d bytes, with status %d", n, response.StatusCode)
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { return len(p), nil }

// transfer makes a request with a large body or reply, and returns the reply's length.
func (c caller) transfer(method, target string, size int64) int64 {
	response, err := c.begin(method, c.locate(method, target), io.LimitReader(zeros{}, size))
	c.must(err)
	defer response.Body.Close()
	n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, response.Body, make([]byte, 1<<20))
	if err != nil || response.StatusCode >= 300 {
		c.t.Fatalf("%s: %s, %v", target, response.Status, err)
	}
	return n
}

func TestBodiesStreamInBoundedMemory(t *testing.T) {
	const size = 400 << 20
	c := start(t, cluster.Options{Datanodes: 1})
	c.transfer("PUT", "/large?op=CREATE", size)
	if n := c.transfer("GET", "/large?op=OPEN", 0); n != size {
		t.Errorf("read %d bytes", n)
	}
	for _, node := range []string{"nn1", "dn1"} {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.Pid(node)))
		c.must(err)
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		peak, err := strconv.Atoi(strings.Fields(rest)[0])
		t.Logf("%s held %d MiB at most", node, peak>>10)
		if err != nil || peak<<10 > size*3/4 {
			t.Errorf("that is too much of %d MiB (%v)", size>>20, err)
		}
	}
}

// BenchmarkLargeFile moves a file with three replicas over HTTP, and through the mount.
func BenchmarkLargeFile(b *testing.B) {
	const size = 256 << 20
	c := start(b, cluster.Options{Settings: []string{"trash_retention=0"}})
	c.transfer("PUT", "/large?op=CREATE", size)
	for _, way := range []struct {
		name string
		move func()
	}{
		{"PUT", func() { c.transfer("PUT", "/large?op=CREATE&overwrite=true", size) }},
		{"MountWrite", func() { c.Shell("dd if=/dev/zero of=$M/large bs=1M count=256") }},
		{"GET", func() { c.transfer("GET", "/large?op=OPEN", 0) }},
		{"MountRead", func() { c.Shell("dd if=$M/large iflag=nocache count=0; dd if=$M/large of=/dev/null bs=1M") }},
	} {
		b.Run(way.name, func(b *testing.B) {
			b.SetBytes(size)
			for b.Loop() {
				way.move()
			}
		})
	}
}
