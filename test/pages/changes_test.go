package pages_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"strings"
	"testing"

	"dfs/test/cluster"
)

// uploader replaces files as the pages' script does, for an ordinary user.
type uploader struct {
	t              *testing.T
	site, datanode string
	headers        []string
}

func newUploader(t *testing.T, c *cluster.Cluster) uploader {
	c.Shell("echo > $M/any")
	u := uploader{t: t, site: c.Status().HTTP}
	u.headers = []string{"Authorization", "Bearer " + strings.TrimSpace(c.ShellAs(cluster.Nobody, "dfs token"))}
	datanode, err := url.Parse(get(t, u.site+"/download/any", u.headers...).header.Get("Location"))
	if err != nil {
		t.Fatal(err)
	}
	u.datanode = datanode.Host
	return u
}

func (u uploader) ticket(name string) reply {
	dir, base := path.Split(name)
	return call(u.t, "POST", u.site+"/upload/"+dir, "replace=true&name="+base, u.headers...)
}

func (u uploader) upload(name, contents string) reply {
	ticket := u.ticket(name)
	if ticket.status != http.StatusOK {
		return ticket
	}
	return call(u.t, "PUT", "http://"+u.datanode+strings.TrimSpace(ticket.body), contents)
}

// breakOff sends the start of an upload, and waits for the server to give up on it.
func (u uploader) breakOff(name string) {
	conn, err := net.Dial("tcp", u.datanode)
	if err != nil {
		u.t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprintf(conn, "PUT %s HTTP/1.1\r\nHost: %s\r\nContent-Length: 9999999\r\n\r\n%s", strings.TrimSpace(u.ticket(name).body), u.datanode, make([]byte, 2<<20))
	_ = conn.(*net.TCPConn).CloseWrite()
	if answer, _ := io.ReadAll(conn); strings.HasPrefix(string(answer), "HTTP/1.1 200") {
		u.t.Errorf("a broken upload got %s", answer)
	}
}

func TestAnUploadReplacesAFileAsCpWould(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Datanodes: 5})
	u := newUploader(t, c)
	c.Shell(`cd $M; mkdir -m 777 open; mkdir closed quota
		echo old | tee {open,closed,quota}/f open/{coded,target,barred,hdfs,shell}; chown 7:65534 */*; chmod 660 */*; chmod 640 open/barred
		setfattr -n user.note -v kept open/f; setfattr -n user.dfs.replication -v 2 open/f; ln open/f closed/twin
		setfattr -n user.dfs.ec -v rs-3-2 open/coded; setfattr -n user.dfs.quota.bytes -v 6 quota
		ln -s ../open/target closed/link; ln -s nothing open/dangling; mkfifo -m 666 open/pipe
		mkdir -m 1777 sticky; ln -s ../open/target sticky/planted; chown -h 7 sticky/planted; ln -s ../open/target sticky/own; chown -h 65534 sticky/own`)
	holds := func(name, want string) {
		t.Helper()
		if got := c.Run("dfs", "fs", "-cat", "/"+name); got != want {
			t.Errorf("%s holds %q, and not %q", name, got, want)
		}
	}
	const describe = "cd $M; stat -c '%n %i %h %u %g %A' {open,closed,quota}/*; getfattr -d open/f; getfattr -n user.dfs.replication open/f; getfattr -n user.dfs.ec open/coded"
	before := c.Shell(describe)

	u.breakOff("open/f")
	holds("open/f", "old\n")
	for name, status := range map[string]int{"open/barred": 403, "open/dangling": 403, "open/pipe": 403, "quota/f": 403, "sticky/planted": 403} {
		if got := u.upload(name, "too long"); got.status != status {
			t.Errorf("an upload to %s gets %+v", name, got)
		}
	}
	holds("quota/f", "old\n")
	for _, name := range []string{"open/f", "open/coded", "closed/f", "closed/link", "quota/f"} {
		if got := u.upload(name, "newer\n"); got.status != http.StatusOK {
			t.Errorf("an upload to %s gets %+v", name, got)
		}
		holds(name, "newer\n")
	}
	if got := u.ticket("sticky/own"); got.status != http.StatusOK {
		t.Errorf("an upload to the user's own link gets %+v", got)
	}
	holds("closed/twin", "newer\n")
	holds("open/target", "newer\n")
	holds(".trash/nobody/*/open/f", "old\n")
	holds(".trash/nobody/*/open/target", "old\n")
	c.WaitFor("the mount to show the new contents", func() bool { return c.Shell("cat $M/open/f") == "newer\n" })
	if after := c.Shell(describe); after != before {
		t.Errorf("the files were\n%s\nand are\n%s", before, after)
	}

	// HDFS makes a new file, which is the writer's.
	create := u.site + "/webhdfs/v1/open/hdfs?op=CREATE&overwrite=true"
	call(t, "PUT", call(t, "PUT", create, "", u.headers...).header.Get("Location"), "newer\n", u.headers...)
	c.ShellAs(cluster.Nobody, "echo newer | dfs fs -put -f - /open/shell")
	for _, name := range []string{"open/hdfs", "open/shell"} {
		holds(name, "newer\n")
		holds(".trash/nobody/*/"+name, "old\n")
		if got := c.Run("dfs", "fs", "-stat", "%u %a", "/"+name); got != "nobody 644\n" {
			t.Errorf("%s is now %q", name, got)
		}
	}
}

func TestThePageRestoresAllOrNothing(t *testing.T) {
	c := cluster.Start(t, cluster.Options{})
	u := newUploader(t, c)
	c.Shell(`cd $M; mkdir -p {scratch,partly}/z; chown -R 65534 scratch; chown 65534 partly; setfattr -n user.dfs.trash -v off scratch/z
		for dir in scratch partly; do dfs snapshot create $dir s; echo newer | tee $dir/{a,z/f}; done`)
	for dir, want := range map[string]string{"scratch": "--force", "partly": "may not write in /partly/z"} {
		if got := call(t, "POST", u.site+"/rollback/"+dir+"/.snapshot/s", "", u.headers...); !strings.Contains(got.body, want) {
			t.Errorf("a restore of %s gets %+v", dir, got)
		}
		c.Run("dfs", "fs", "-cat", "/"+dir+"/a", "/"+dir+"/z/f")
	}
}
