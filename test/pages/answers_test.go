package pages_test

import (
	"fmt"
	"html"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"dfs/internal/require"
	"dfs/test/cluster"
)

// visitor reads pages and sends forms, as a browser without a script does.
type visitor struct {
	t           *testing.T
	site, token string
}

func (v visitor) page(address string) string {
	v.t.Helper()
	return html.UnescapeString(get(v.t, v.site+address, "Authorization", "Bearer "+v.token).body)
}

// send returns the notice that a form leaves, or else the page of its error.
func (v visitor) send(address, form string) string {
	v.t.Helper()
	got := call(v.t, "POST", v.site+address, form, "Authorization", "Bearer "+v.token)
	notice, _ := url.QueryUnescape(got.header.Get("Set-Cookie"))
	return notice + html.UnescapeString(got.body)
}

// follow returns the page to which a pager's link leads, from a page at a path.
func (v visitor) follow(path, page, id string) string {
	v.t.Helper()
	link := regexp.MustCompile(`id="` + id + `" class="button" href="([^"]*)"`).FindStringSubmatch(page)
	if link == nil {
		v.t.Fatalf("there is no link %q in\n%s", id, page)
	}
	return v.page(path + link[1])
}

// has checks that a text has each part, and lacks each part that starts with "!".
func (v visitor) has(text string, parts ...string) {
	v.t.Helper()
	for _, part := range parts {
		if part, lacks := strings.CutPrefix(part, "!"); strings.Contains(text, part) == lacks {
			v.t.Errorf("%q should be there (%v) in\n%s", part, !lacks, text)
		}
	}
}

func TestWhatThePagesAnswer(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Datanodes: 6})
	site, admin, user := c.Status().HTTP, strings.TrimSpace(c.Run("dfs", "token")), strings.TrimSpace(c.ShellAs(cluster.Nobody, "dfs token"))
	for name, check := range map[string]func(*cluster.Cluster, visitor){
		"protection": checkProtection, "links": checkLinks, "listings": checkListings, "trash": checkTrashSearch, "risk": checkRisk,
	} {
		t.Run(name, func(t *testing.T) { check(c, visitor{t, site, admin}) })
	}
	t.Run("ordinary user", func(t *testing.T) { checkOrdinaryUser(c, visitor{t, site, user}) })
}

func checkProtection(c *cluster.Cluster, v visitor) {
	c.Shell("cd $M; head -c 300000 /dev/zero > large; echo small > small; touch empty")
	v.has(v.page("/files/large"), `name="shown-replication" value="3"`, `name="shown-ec" value="none"`)
	const shown = "shown-replication=3&shown-ec=none&"
	c.Shell("setfattr -n user.dfs.replication -v 2 $M/large")
	v.has(v.send("/protect/large", shown+"replication=3&ec=rs-3-2"), "Saved", "!warning")
	v.has(c.Shell("getfattr -n user.dfs.replication $M/large; getfattr -n user.dfs.ec $M/large"), `"2"`, "rs-3-2")

	v.has(v.send("/protect/large", "replication=4&ec=rs-3-2"), "is erasure coded", "!Saved")
	v.has(v.send("/protect/small", shown+"replication=3&ec=none"), "Nothing was changed", "!Saved")
	v.has(v.send("/protect/small", shown+"replication=3&ec=rs-3-2"), "too small for rs-3-2", "!Saved")
	v.has(v.send("/protect/empty", shown+"replication=20&ec=none"), "holds no data", "only 6 live datanodes", "tone=warning")
}

func checkLinks(c *cluster.Cluster, v visitor) {
	c.Shell("cd $M; mkdir real; touch real/inside; ln -s real shortcut; ln -s '<b>nothing' dangling; ln -s loop loop")
	v.has(v.page("/files/dangling"), "nothing in the cluster has that path", "Delete the link dangling?")
	v.has(get(v.t, v.site+"/files/dangling", "Authorization", "Bearer "+v.token).body, "!<b>")
	v.has(v.page("/files/loop"), "cannot be followed", "Delete the link loop?")
	v.has(v.page("/files/shortcut"), "/files/shortcut/inside", "Delete the link shortcut?", "What it leads to stays", "!all that it holds")
	for _, name := range []string{"/dangling", "/loop", "/shortcut"} {
		v.has(v.send("/delete"+name, ""), "Deleted "+name)
	}
	v.has(c.Run("dfs", "fs", "-ls", "/", "/real"), "/real/inside", "!dangling", "!loop", "!shortcut")
}

func checkListings(c *cluster.Cluster, v visitor) {
	const dir = "/files/long"
	c.Shell("mkdir $M/long; cd $M/long; touch $(seq -f 'n%03g' 650)")
	v.has(v.page(dir+"?from=A"), "No name here starts with <code>A</code>", "/n001", `!id="previous"`)
	v.has(v.page(dir+"?from=n55"), "!No name here", "/n550", "!/n549")
	v.has(v.follow(dir, v.page(dir+"?from=n55"), "previous"), "!/n449", "/n450", "/n549", "!/n550")
	past := v.page(dir + "?from=z")
	v.has(past, "No name here starts with <code>z</code>")
	v.has(v.follow(dir, past, "previous"), "!/n550", "/n551", "/n650")
	v.has(v.follow(dir, v.follow(dir, v.page(dir), "next"), "previous"), "/n001", "/n100", `!id="previous"`)

	dfs := c.Client()
	for i := range 101 {
		require.OK(v.t, dfs.CreateSnapshot(v.t.Context(), "/long", fmt.Sprintf("s%03d", i)))
	}
	oldest := v.follow("/snapshots", v.page("/snapshots"), "next")
	v.has(oldest, "s000", "!s001")
	v.has(v.follow("/snapshots", oldest, "previous"), "s100", "s001", "!s000")
}

func checkTrashSearch(c *cluster.Cluster, v visitor) {
	c.Shell("mkdir $M/logs; cd $M/logs; touch $(seq -f 'f%03g' 105)")
	for i := 1; i <= 105; i++ {
		v.send(fmt.Sprintf("/delete/logs/f%03d", i), "")
	}
	first := v.page("/trash?under=/mnt/dfs/logs")
	v.has(first, "These deletions are from <code>/logs</code>", "/logs/f105", `!id="previous"`)
	v.has(v.page("/trash?under=/mnt/dfs/never"), "without the mount point", "!/logs/f105")
	v.has(v.page("/trash?under=/logs/never"), "!mount point")

	second := v.follow("/trash", v.follow("/trash", v.follow("/trash", first, "next"), "next"), "previous")
	v.has(second, "!/logs/f056", "/logs/f055", "/logs/f006", "!/logs/f005")
	v.has(v.follow("/trash", second, "previous"), "/logs/f105", "/logs/f056", `!id="previous"`)
}

func checkRisk(_ *cluster.Cluster, v visitor) {
	v.has(v.page("/risk?under=/no/such"), "There is no /no/such.", "!is at risk")
}

func checkOrdinaryUser(c *cluster.Cluster, v visitor) {
	c.Shell(`cd $M; mkdir -m 1777 tmp; mkdir -m 700 closed; mkdir tmp/own; touch tmp/theirs; chown 65534 tmp/own
		dfs snapshot create tmp of-root; dfs snapshot create tmp/own of-nobody`)
	v.has(v.page("/files/tmp"), "Upload", `!id="snapshot"`, `!id="delete"`)
	v.has(v.page("/files/tmp/theirs"), "Download", `!id="protect"`, `!id="delete"`)
	v.has(v.page("/files/tmp/own"), `id="snapshot"`, `id="protect"`, `id="delete"`)
	v.has(v.page("/snapshots"), "Delete of-nobody", "Restore of-nobody", "of-root", "!Delete of-root")
	v.has(v.page("/trash"), "!>Empty trash<")
	for _, refusal := range []string{
		v.page("/files/closed"), v.page("/files/closed/x"), v.send("/mkdir/", "name=x"),
		v.send("/delete/tmp/theirs", ""), v.send("/protect/tmp/theirs", "replication=1&ec=none"),
	} {
		v.has(refusal, "Permission denied", "!inode")
	}
}
