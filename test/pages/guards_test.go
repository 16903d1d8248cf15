package pages_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"dfs/test/cluster"
)

type reply struct {
	status int
	header http.Header
	body   string
}

// call makes one request, with headers in pairs, and follows no redirect.
func call(t *testing.T, method, address, form string, headers ...string) reply {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(form))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return reply{response.StatusCode, response.Header, string(body)}
}

func get(t *testing.T, address string, headers ...string) reply {
	t.Helper()
	return call(t, http.MethodGet, address, "", headers...)
}

// checkGuards makes the requests that a well-behaved browser would not.
func checkGuards(t *testing.T, c *cluster.Cluster, site string) {
	c.Shell("cd $M; mkdir -m 700 private; echo '<script>alert(1)</script>' | tee private/plan > page.html; mkdir many; cd many; touch $(seq -w 150)")
	token := strings.TrimSpace(c.Run("dfs", "token"))
	admin := []string{"Authorization", "Bearer " + token}
	user := []string{"Authorization", "Bearer " + strings.TrimSpace(c.ShellAs(cluster.Nobody, "dfs token"))}
	cookie, _, _ := strings.Cut(call(t, "POST", site+"/login", "token="+token).header.Get("Set-Cookie"), ";")
	download := get(t, site+"/download/page.html", admin...).header.Get("Location")
	if strings.HasPrefix(download, site+"/") || strings.Contains(download, token) {
		t.Errorf("a download goes to %s", download)
	}

	transfers, fileTicket, _ := strings.Cut(download, "ticket=")
	handover := strings.TrimSpace(call(t, "POST", site+"/handover/ticket", "", admin...).body)
	for ticket, logsIn := range map[string]bool{handover: true, fileTicket: false, "AAAA": false} {
		got := call(t, "POST", site+"/handover", "next=//elsewhere.example&ticket="+ticket, "Origin", site)
		if strings.Contains(got.header.Get("Set-Cookie"), token) != logsIn || got.header.Get("Location") != "/" {
			t.Errorf("a handover that should log in (%v) gets %+v", logsIn, got)
		}
	}

	for _, want := range []struct {
		method, address, form string
		headers               []string
		status                int
	}{
		{"GET", site + "/", "", nil, 401},
		{"GET", site + "/datanodes", "", nil, 401},
		{"GET", site + "/risk", "", []string{"Authorization", "Bearer WRONG"}, 401},
		{"GET", site + "/", "", user, 200},
		{"GET", site + "/download/private/plan", "", user, 403},
		{"POST", site + "/upload/", "name=f", user, 403},
		{"POST", site + "/delete/page.html", "", user, 403},
		{"POST", site + "/protect/page.html", "replication=1&ec=none", user, 403},
		{"POST", site + "/protect/page.html", "replication=many&ec=none", admin, 400},
		{"POST", site + "/mkdir/many", "name=../escaped", admin, 400},
		{"POST", site + "/upload/many", "name=a/../../escaped", admin, 400},
		{"POST", site + "/upload-folder/many", "name=/escaped", admin, 400},
		{"POST", site + "/handover/ticket", "", nil, 401},
		{"POST", site + "/handover/ticket", "", []string{"Cookie", cookie, "Sec-Fetch-Site", "same-site"}, 403},
		{"GET", transfers + "ticket=" + handover, "", nil, 403},
		{"GET", site + "/delete/page.html", "", admin, 405},
		{"POST", site + "/delete/page.html", "", []string{"Cookie", cookie, "Sec-Fetch-Site", "cross-site"}, 403},
		{"POST", site + "/delete/page.html", "", []string{"Cookie", cookie, "Sec-Fetch-Site", "same-site"}, 403},
		{"POST", site + "/delete/page.html", "", []string{"Cookie", cookie, "Origin", "http://elsewhere.example"}, 403},
		{"POST", site + "/mkdir/", "name=made", []string{"Cookie", cookie, "Sec-Fetch-Site", "same-origin"}, 303},
		{"GET", site + "/debug/pprof/heap", "", user, 403},
		{"GET", site + "/debug/pprof/heap", "", admin, 200},
		{"GET", site + "/transfer", "", admin, 404},
		{"PUT", download, "spoilt", nil, 403},
		{"GET", strings.Replace(download, "ticket=", "ticket=AAAA", 1), "", nil, 401},
	} {
		if got := call(t, want.method, want.address, want.form, want.headers...); got.status != want.status {
			t.Errorf("%s %s (%s) gets %d, and not %d", want.method, want.address, want.form, got.status, want.status)
		}
	}

	for from, foreign := range map[string]bool{"none": false, "": true, "same-site": true, "cross-site": true} {
		if page := call(t, "GET", site+"/login", "", "Sec-Fetch-Site", from); strings.Contains(page.body, "data-foreign") != foreign {
			t.Errorf("a login link with Sec-Fetch-Site %s: %s", from, page.body)
		}
	}

	file := get(t, download)
	if file.body != "<script>alert(1)</script>\n" || file.header.Get("Content-Type") != "application/octet-stream" ||
		!strings.HasPrefix(file.header.Get("Content-Disposition"), "attachment") || !strings.HasPrefix(file.header.Get("Content-Security-Policy"), "sandbox") {
		t.Errorf("a stored page is served as %+v", file)
	}
	for query, want := range map[string][2]string{"": {"100", "101"}, "?after=100": {"101", "100"}, "?from=120": {"120", "119"}} {
		if page := get(t, site+"/files/many"+query, user...).body; !strings.Contains(page, "/many/"+want[0]) || strings.Contains(page, "/many/"+want[1]) {
			t.Errorf("the page %q of a long directory should list %s and not %s", query, want[0], want[1])
		}
	}
	c.Run("dfs", "token", "revoke", token)
	if got := get(t, download); got.status != 401 {
		t.Errorf("the ticket of a revoked token gets %d", got.status)
	}
}
