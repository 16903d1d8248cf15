package pages_test

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"dfs/internal/health"
	"dfs/internal/require"
	"dfs/test/cluster"
	"dfs/test/hosts"
)

// awaitHandoverTicket waits until the page could go on at another namenode.
func (b *browser) awaitHandoverTicket() {
	b.t.Helper()
	b.until("'canHandOver' in document.body.dataset")
}

func TestThePrintedLinkOutlivesItsNamenode(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Namenodes: 3, Settings: []string{"heartbeat_interval=1s"}})
	c.Shell("setfattr -n user.dfs.replication -v 1 $M; echo only > $M/lonely")
	c.WaitForHealth()
	b := newBrowser(t, c)
	link := loginLink.FindString(c.Logs())
	b.site, _, _ = strings.Cut(link, "/login")
	b.follow(link)
	b.sees("h1", "Healthy")
	b.open("/risk?under=/lonely")
	b.sees("#findings", "No file under /lonely is at risk")
	b.awaitHandoverTicket()

	status, err := c.Client().Admin().Status(t.Context(), nil)
	require.OK(t, err)
	for _, node := range status.Namenodes {
		if node.Http == b.site {
			c.Kill(node.Name)
		}
	}
	b.sees("#notice", b.site+" did not answer")
	if address := b.eval("location"); strings.HasPrefix(address, b.site+"/") || !strings.HasSuffix(address, "/risk?under=/lonely") {
		t.Errorf("the page has gone on at %s", address)
	}

	// The open page learns that the file is lost.
	b.eval("window.unreloaded = true")
	for _, node := range status.Datanodes {
		if strings.Contains(c.Shell("getfattr --only-values -n user.dfs.blocks $M/lonely"), node.Node.Name) {
			c.Kill(node.Node.Name)
		}
	}
	b.sees("#risks", "/lonely")
	b.until("window.unreloaded")
}

// pinServers checks the certificates of web servers against the cluster's authority, and has
// the browser accept those alone. Chromium has no flag that adds an authority.
func pinServers(t *testing.T, authority string, addresses []string) chromedp.ExecAllocatorOption {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(authority))
	var pins []string
	for _, address := range addresses {
		conn, err := tls.Dial("tcp", address, &tls.Config{RootCAs: roots})
		require.OK(t, err)
		hash := sha256.Sum256(conn.ConnectionState().PeerCertificates[0].RawSubjectPublicKeyInfo)
		pins = append(pins, base64.StdEncoding.EncodeToString(hash[:]))
		require.OK(t, conn.Close())
	}
	return chromedp.Flag("ignore-certificate-errors-spki-list", strings.Join(pins, ","))
}

func TestPagesOverHTTPSOnSeveralMachines(t *testing.T) {
	t.Parallel()
	roles, ports := map[string]string{"nn": "namenode", "dn": "datanode"}, map[string]string{"nn": "9870", "dn": "9864"}
	site := hosts.New(t, "nn1", "nn2", "nn3", "dn1", "dn2", "dn3")
	first := site.Host("nn1")
	first.Shell("dfs init; systemctl start dfs-namenode")
	site.AdminOn("nn1")
	var servers []string
	byIP := map[string]*hosts.Host{}
	for _, name := range site.Others() {
		host := site.Host(name)
		if host != first {
			host.Shell(fmt.Sprintf("ssh nn1 dfs invite %s | dfs join; systemctl start dfs-%[1]s", roles[name[:2]]))
		}
		servers, byIP[host.IP] = append(servers, net.JoinHostPort(host.IP, ports[name[:2]])), host
	}
	site.WaitForStatus("every node to be up", func(status health.Status) bool {
		return !status.SafeMode && len(status.Datanodes) == 3 && len(status.Namenodes) == 3 &&
			!slices.ContainsFunc(status.Namenodes, func(node health.Namenode) bool { return node.State == "down" || node.State == "learner" })
	})
	hostOf := func(baseURL string) *hosts.Host {
		address, err := url.Parse(baseURL)
		require.OK(t, err)
		if address.Scheme != "https" {
			t.Fatalf("%s is not HTTPS", baseURL)
		}
		return byIP[address.Hostname()]
	}

	b := newBrowser(t, site.Cluster, pinServers(t, first.Shell("dfs token ca"), servers))
	b.follow(strings.TrimSpace(first.Shell("dfs token --link")))
	b.sees("#namenodes", "certificate until")
	b.inspect("machines")
	b.open("/datanodes")
	b.inspect("machines-datanodes")

	site.Shell("echo first > one; echo second > two")
	b.open("/files/")
	b.choose("upload", "one")
	b.sees("#entries .uploaded", "one")
	hostOf(b.eval("document.getElementById('uploads').dataset.datanodes.split(' ')[0]")).Signal("datanode", syscall.SIGKILL)
	b.choose("upload", "two")
	b.sees("#uploads .failed", "broke off")
	b.press("Try again")
	b.sees("#entries .uploaded", "two")

	// The page does not leave by itself while a dialog is open.
	b.awaitHandoverTicket()
	b.press("New directory")
	hostOf(b.site).Signal("namenode", syscall.SIGKILL)
	b.sees("#offline button", "Go on at https://")
	b.inspect("offline")
	b.press("Cancel")
	b.sees("#notice", b.site+" did not answer")
	b.press("New directory")
	b.enter("later")
	b.sees("h1", "later")
	b.site = b.eval("location.origin")
	b.open("/files/two")
	b.sees("#preview pre", "second")
}
