package pages_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	devtools "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"dfs/test/cluster"
)

// hostilePath takes a directory and a file, as no name can hold a slash.
const hostilePath = "/<script>alert(1)</script>"

const sampleTree = `cd $M
mkdir -p reports/2030 logs public private '<script>alert(1)<'
chmod 700 private; chmod 1777 public
echo classified > private/secret-plan
seq -f 'line %g of the report' 40 > reports/summary.txt
echo one > reports/2030/january.csv
setfattr -n user.dfs.block_size -v 1m logs
head -c 3500000 /dev/urandom > logs/events.bin
ln -s reports/summary.txt latest
echo '<script>alert(1)</script>' > '<script>alert(1)</script>'
echo x > '<img src=x onerror=alert(1)>'
echo odd > $'reports/a %41?#;+\xff\n"b'
echo '<script>document.title = "ran"</script>' > reports/page.html
echo '<svg xmlns="http://www.w3.org/2000/svg" width="240" height="120"><script>alert(1)</script><circle cx="120" cy="60" r="50" fill="teal"/></svg>' > reports/chart.svg`

var loginLink = regexp.MustCompile(`http://127\.0\.0\.1:\d+/login#(\w+)`)

// TestPages is one visit, as Chromium is slow to start. Each step goes on from the last.
func TestPages(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Settings: []string{"heartbeat_interval=1s"}, Timeout: 15 * time.Minute})
	c.Shell(sampleTree)
	b := newBrowser(t, c)
	for _, step := range []func(*browser){
		logIn, browse, hostileNames, uploadAndDownload, uploadBatches, protect, restoreFromTrash, rollBack, doubleClicks,
		showAttributes, ordinaryUser, killDatanode, crowd,
	} {
		step(b)
	}
	if token := loginLink.FindStringSubmatch(c.Logs())[1]; strings.Count(c.Logs(), token) != 1 {
		t.Error("the token is in a log")
	}
}

// The link's author could be anyone, and would get what the visitor uploads.
func TestALinkOnAnotherSiteLogsInOnlyWhenItIsPasted(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{})
	link := loginLink.FindString(c.Logs())
	site, token, _ := strings.Cut(link, "/login#")
	ticket := call(t, "POST", site+"/handover/ticket", "", "Authorization", "Bearer "+token).body
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "<!doctype html><a href=%q>Come in</a>", link)
		fmt.Fprintf(w, "<form method=post action=%s/handover><input type=hidden name=ticket value=%s><button>Move in</button></form>", site, ticket)
	}))
	defer other.Close()
	b := newBrowser(t, c)
	b.do(chromedp.Navigate(other.URL))
	b.press("Come in")
	b.sees("h1", "Log in")
	if address := b.eval("location"); address != b.site+"/login" {
		t.Fatalf("the address is still %s", address)
	}
	b.sees("[role=alert]", "address bar")
	b.paste(link)
	b.sees("h1", "Healthy")

	b.press("Log out")
	b.sees("h1", "Log in")
	b.do(chromedp.Navigate(other.URL))
	b.press("Move in")
	b.sees("h1", "Go on as root?")
	b.inspect("handover")
	if status := b.eval("(r => (r.open('GET', '/', false), r.send(), r.status))(new XMLHttpRequest())"); status != "401" {
		t.Errorf("another site has logged the user in: the overview gets %s", status)
	}
	b.press("Go on")
	b.sees("h1", "Healthy")
}

func logIn(b *browser) {
	b.open("/trash")
	b.sees("h1", "Log in")
	b.enter("WRONG")
	b.sees("[role=alert]", "unknown, expired or revoked")
	b.inspect("login")

	link := loginLink.FindStringSubmatch(b.cluster.Logs())
	b.follow(link[0])
	b.sees("h1", "Healthy")
	b.neverSees(link[1])
	for _, entry := range run(b, chromedp.NavigationEntries()).Entries {
		if strings.Contains(entry.URL, link[1]) {
			b.t.Errorf("the tab's history has the token: %s", entry.URL)
		}
	}
	if cookies := b.eval("document.cookie"); cookies != "" {
		b.t.Errorf("a script can read the cookies: %s", cookies)
	}
}

func browse(b *browser) {
	b.press("Files")
	b.sees("#entries", "reports")
	b.inspect("files")
	b.press("reports")
	b.sees("h1", "reports")
	b.press("summary.txt")
	b.sees("#preview pre", "line 40 of the report")
	b.inspect("text")

	b.cluster.WaitForHealth()
	b.open("/files/logs/events.bin")
	if chips := b.eval("document.querySelectorAll('.chip').length"); chips != "12" {
		b.t.Errorf("four blocks of three replicas are drawn as %s replicas", chips)
	}
	b.inspect("blocks")
	b.open("/files/logs/gone")
	b.sees("#failure", "Look in the trash")
	b.inspect("missing")
}

func hostileNames(b *browser) {
	b.open("/files/")
	b.sees("#entries", "<img src=x onerror=alert(1)>")
	b.press("<script>alert(1)<")
	b.sees("h1", "<script>alert(1)<")
	b.press("script>")
	b.sees("#preview pre", "<script>alert(1)</script>")
	b.cluster.Shell(`rm "$M/<script>alert(1)</script>"`)
	b.open("/trash")
	b.sees("#deletions", hostilePath)
	if extra := b.eval("document.querySelectorAll('body script, main img').length"); extra != "0" {
		b.t.Errorf("names have become %s elements", extra)
	}

	b.open("/files/reports")
	b.press(`a %41?#;+\xff\n"b`)
	b.sees("#preview pre", "odd")
	b.open("/files/reports/page.html")
	b.sees("#preview pre", `<script>document.title = "ran"</script>`)
	b.open("/files/reports/chart.svg")
	b.until("document.getElementById('picture').naturalWidth == 240")
}

func uploadAndDownload(b *browser) {
	local, downloads := filepath.Join(b.cluster.Dir, "über 100%.bin"), filepath.Join(b.cluster.Dir, "downloads")
	b.cluster.Shell("head -c 3000000 /dev/urandom > 'über 100%.bin'")
	b.open("/files/")
	b.press("New directory")
	b.enter("inbox")
	b.sees("h1", "inbox")
	b.do(chromedp.SetUploadFiles(chromedp.ID("upload"), []string{local}))
	b.sees("#entries", "über 100%.bin")
	b.cluster.Shell("cmp 'über 100%.bin' $M/inbox/'über 100%.bin'; echo more >> 'über 100%.bin'")

	b.do(chromedp.SetUploadFiles(chromedp.ID("upload"), []string{local}))
	b.sees("#uploads", "A file has this name")
	b.inspect("upload")
	b.press("Replace it")
	b.until("document.getElementById('uploads').children.length == 0")

	behavior := devtools.SetDownloadBehaviorParams{Behavior: devtools.SetDownloadBehaviorBehaviorAllow, DownloadPath: downloads}
	if _, err := chromedp.Call(b.ctx, devtools.SetDownloadBehavior, behavior); err != nil {
		b.t.Fatal(err)
	}
	b.press("über 100%.bin")
	b.sees("h1", "über 100%.bin")
	b.press("Download")
	sent, _ := os.ReadFile(local)
	b.cluster.WaitFor("the download", func() bool {
		received, err := os.ReadFile(filepath.Join(downloads, filepath.Base(local)))
		return err == nil && bytes.Equal(received, sent)
	})
}

func protect(b *browser) {
	b.open("/files/reports/summary.txt")
	b.press("Protection")
	b.inspect("dialog")
	b.enter("4")
	b.sees("#protection", "4 replicas")
	if wanted := b.cluster.Shell("getfattr --only-values -n user.dfs.replication $M/reports/summary.txt"); wanted != "4" {
		b.t.Errorf("the file wants %s replicas", wanted)
	}
}

// The older deletion must come back, although a newer one lies under the same directory.
func restoreFromTrash(b *browser) {
	b.cluster.Shell("cd $M/reports; echo two > 2030/february.csv; rm 2030/january.csv page.html; rm 2030/february.csv")
	b.open("/trash")
	b.sees("#deletions", "/reports/2030/february.csv")
	b.inspect("trash")
	b.press("Restore /reports")
	b.sees("#notice", "Restored /reports.")
	b.cluster.Shell("cd $M/reports; grep -q one 2030/january.csv; grep -q ran page.html; test ! -e 2030/february.csv")
}

func rollBack(b *browser) {
	b.press("Snapshot")
	b.enter("before-cleanup")
	b.sees("#snapshots", "before-cleanup")
	b.inspect("snapshots")
	b.cluster.Shell("echo spoilt > $M/reports/2030/january.csv")
	b.press("Restore before-cleanup")
	b.press("Restore")
	b.sees("#notice", "Restored the snapshot before-cleanup")
	b.cluster.Shell("grep -q one $M/reports/2030/january.csv")
}

func ordinaryUser(b *browser) {
	b.press("Log out")
	b.sees("h1", "Log in")
	b.open("/files/private")
	b.enter(strings.TrimSpace(b.cluster.ShellAs(cluster.Nobody, "dfs token")))
	b.sees("h1", "Permission denied")
	b.neverSees("secret-plan")
	b.open("/files/private/secret-plan")
	b.sees("h1", "Permission denied")
	b.open("/trash")
	b.sees("main", "The trash is empty")
	b.open("/files/")
	b.neverSees("Upload")

	b.follow(strings.TrimSpace(b.cluster.Run("dfs", "token", "--link")))
	b.sees("header", "admin")
}

func killDatanode(b *browser) {
	b.cluster.WaitForHealth()
	b.sees("h1", "Healthy")
	b.inspect("overview")
	b.eval("window.unreloaded = true")
	b.eval("getSelection().selectAllChildren(document.getElementById('health'))")
	b.cluster.Kill("dn2")
	b.sees("#racks a[href$=dn2]", "stale")
	b.sees("#problems", "dn2 is not answering")
	b.sees("#jobs", "Repair")
	b.until("!document.querySelector('h1').innerText.includes('Healthy')")
	b.eval("getSelection().empty()")
	b.until("window.unreloaded")
	b.inspect("troubled")

	b.press("See the files at risk")
	b.sees("#risks", "/reports/summary.txt")
	b.inspect("risk")
	b.open("/datanodes")
	b.inspect("datanodes")
	b.press("dn1")
	b.sees(".disks", "Scrubbed")
	b.inspect("datanode")
}

func crowd(b *browser) {
	const simulated = 496
	simulateDatanodes(b.t, b.cluster, 5, simulated)
	b.open("/")
	b.until(fmt.Sprintf("document.querySelectorAll('.cell').length == %d", 4+simulated))
	b.sees("#problems", "has failed")
	b.inspect("crowd")
	b.open("/datanodes")
	b.sees("#datanodes", "1 hung disk")
	b.inspect("crowd-datanodes")
	b.open("/datanodes/dn77")
	b.sees(".disks", "input/output error")
	b.sees(".disks", "/srv/disk2 of dn77 is being drained")
	b.inspect("crowd-datanode")

	b.cluster.Kill("nn1")
	b.sees("#offline", "not answering")
}
