package pages

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"sort"
	"strings"
	"testing"
	"time"

	"dfs/rpc"
)

func FuzzLocalURL(f *testing.F) {
	for _, seed := range []string{"/files/a?after=b", "//evil.example", `/\evil.example`, "/\t/evil.example", "https://evil.example", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, address string) {
		// Browsers drop tabs and newlines, and read a backslash as a slash.
		read := strings.NewReplacer("\t", "", "\n", "", "\r", "", `\`, "/").Replace(localURL(address))
		if !strings.HasPrefix(read, "/") || strings.HasPrefix(read, "//") {
			t.Errorf("%q leads off the site, to %q", address, read)
		}
	})
}

func FuzzRouteURL(f *testing.F) {
	for _, seed := range []string{"", "a b/c%41?#;+", "\xff\n", `..\%2e%2e`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		name = path.Clean("/" + name)
		if address, err := url.Parse(routeURL("files", name)); err != nil || address.Path != "/files"+name {
			t.Errorf("the link to %q leads to %v: %v", name, address, err)
		}
	})
}

func FuzzJustBefore(f *testing.F) {
	f.Add("b", "a\xff\xff")
	f.Add("b", "b")
	f.Add("a\x01", "a")
	f.Fuzz(func(t *testing.T, from, name string) {
		if name == "" || max(len(from), len(name)) > rpc.MaxNameLength || strings.Contains(from+name, "\x00") {
			return
		}
		if listed := name > justBefore(from); listed != (name >= from) {
			t.Errorf("a page from %q lists %q: %v", from, name, listed)
		}
	})
}

func TestChartsShowRates(t *testing.T) {
	sample := func(at time.Duration, written uint64) *rpc.Sample {
		return &rpc.Sample{Time: int64(time.Hour + at), Traffic: &rpc.Traffic{WrittenBytes: written}}
	}
	throughput := drawCharts(&rpc.ClusterActivity{
		History: []*rpc.Sample{sample(-time.Hour, 0), sample(0, 1<<40), sample(5*time.Second, 1<<40+20<<20), sample(9*time.Second, 1<<40+20<<20)},
		Now:     sample(10*time.Second, 1<<40+25<<20),
	})[0]
	written := throughput.Series[1]
	if throughput.Span != "10 s" || throughput.Peak != "4\u00a0MiB/s" || written.Now != "1\u00a0MiB/s" || written.Line != "0.0,0.0 300.0,0.0 600.0,75.0 " {
		t.Errorf("drawn as %+v", throughput)
	}
}

func TestPolicyNamesOnlyThePagesNodes(t *testing.T) {
	for datanode, want := range map[string]string{
		"https://dn7.example:9864/x": "connect-src 'self' https://dn7.example:9864;",
		"https://[fd00::7]:9864":     "connect-src 'self' https://*:9864;",
		"https://a;script-src:9864":  "connect-src 'self' https://*:9864;",
	} {
		if got := policy([]string{datanode}, nil); !strings.Contains(got, want) {
			t.Errorf("for %q the policy is %s", datanode, got)
		}
	}
	const want = "; img-src 'self'; connect-src 'self' https://nn2:9870; form-action 'self' https://nn2:9870; base-uri 'none'; frame-ancestors 'none'"
	if got := policy(nil, []string{"https://nn2:9870"}); !strings.HasSuffix(got, want) {
		t.Errorf("with another namenode the policy is %s", got)
	}
}

func FuzzCursorBefore(f *testing.F) {
	f.Add("part-%07d", uint16(50000), "z")
	f.Add("part-%07d", uint16(50000), "part-0031234")
	f.Add("%d", uint16(150), "3")
	f.Add("%x\xff\x01", uint16(5000), "a")
	f.Add(strings.Repeat("\xff", 250)+"%05d", uint16(5000), strings.Repeat("\xff", 256))
	f.Fuzz(func(t *testing.T, format string, count uint16, end string) {
		var names []string
		for i := range count {
			if name := fmt.Sprintf(format, i); len(name) <= rpc.MaxNameLength && !strings.Contains(name, "\x00") {
				names = append(names, name)
			}
		}
		slices.Sort(names)
		names = slices.Compact(names)
		firstAfter := func(cursor string) int { return sort.Search(len(names), func(i int) bool { return names[i] > cursor }) }
		calls := 0
		cursor, _ := cursorBefore(end, func(after string, limit int) ([]string, error) {
			calls++
			rest := names[firstAfter(after):]
			return rest[:min(limit, len(rest))], nil
		})
		last, _ := slices.BinarySearch(names, end)
		if got, want := firstAfter(cursor), max(0, last-pageEntries); got != want {
			t.Errorf("the page before %q starts at entry %d, and not %d", end, got, want)
		}
		if len(names) > 0 && calls > 8*(len(names[0])+6) {
			t.Errorf("it took %d listings", calls)
		}
	})
}
