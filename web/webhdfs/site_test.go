package webhdfs_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"dfs/test/cluster"
	"dfs/web/webhdfs"
)

// caller is someone who uses a cluster over HTTP.
type caller struct {
	*cluster.Cluster
	t      testing.TB
	url    string
	token  string
	hadoop bool // passes for Hadoop's own client
}

func start(t testing.TB, options cluster.Options) caller {
	c := caller{Cluster: cluster.Start(t, options), t: t}
	c.url = c.Status().HTTP
	return c.withToken()
}

// withToken returns a caller that has a new token, from dfs token with the flags.
func (c caller) withToken(flags ...string) caller {
	c.token = strings.TrimSpace(c.Run("dfs", append([]string{"token"}, flags...)...))
	return c
}

func (c caller) asUser(name, uid string) caller { return c.withToken("--user", name, "--uid", uid) }

// run runs a subtest, whose caller fails that.
func (c caller) run(name string, test func(caller)) {
	c.t.(*testing.T).Run(name, func(t *testing.T) {
		c.t = t
		test(c)
	})
}

type answer struct {
	status int
	header http.Header
	body   string
}

var web = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// begin makes one request, to a URL or to a path with its query.
func (c caller) begin(method, target string, body io.Reader) (*http.Response, error) {
	own := strings.HasPrefix(target, "http")
	if !own {
		target = c.url + webhdfs.Prefix + target
	}
	request, err := http.NewRequest(method, target, body)
	if err != nil {
		return nil, err
	}
	if !own && c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	if c.hadoop {
		request.Header.Set("X-Hadoop-Accept-EZ", "true")
	}
	return web.Do(request)
}

func (c caller) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// step makes one request, and follows no redirect.
func (c caller) step(method, target string, body io.Reader) answer {
	c.t.Helper()
	response, err := c.begin(method, target, body)
	c.must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	c.must(err)
	return answer{response.StatusCode, response.Header, string(text)}
}

// locate makes a first step, and returns where it leads.
func (c caller) locate(method, target string) string {
	c.t.Helper()
	first := c.step(method, target, nil)
	if first.status != http.StatusTemporaryRedirect {
		c.t.Fatalf("%s %s: %d instead of a redirect: %s", method, target, first.status, first.body)
	}
	return first.header.Get("Location")
}

// do makes a request as clients do, with the body in its second step.
func (c caller) do(method, target, body string) answer {
	c.t.Helper()
	got := c.step(method, target, nil)
	if got.status == http.StatusTemporaryRedirect {
		return c.step(method, got.header.Get("Location"), strings.NewReader(body))
	}
	return got
}

// script runs lines of the form "METHOD TARGET [BODY] => STATUS [WORD]...". The
// reply must have each word, and none that is marked with a "!". A line that
// starts with "$" is a shell command that must succeed.
func (c caller) script(lines string) {
	c.t.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		line = strings.TrimSpace(line)
		if command, isShell := strings.CutPrefix(line, "$ "); isShell {
			if result := c.TryShell(command); result.Status != 0 {
				c.t.Fatalf("%s\nfailed: %s%s", line, result.Stdout, result.Stderr)
			}
			continue
		}
		asked, wanted, _ := strings.Cut(line, " => ")
		request, words := strings.SplitN(asked+"  ", " ", 3), strings.Fields(wanted)
		got := c.do(request[0], request[1], strings.TrimSpace(request[2]))
		right := fmt.Sprint(got.status) == words[0]
		for _, word := range words[1:] {
			word, banned := strings.CutPrefix(word, "!")
			right = right && strings.Contains(got.body, word) != banned
		}
		if got.header.Get("Content-Type") == "application/json" && !json.Valid([]byte(got.body)) {
			right = false
		}
		if !right {
			c.t.Fatalf("%s\ngot %d %s", line, got.status, got.body)
		}
	}
}

func decode[T any](c caller, target string) (value T) {
	c.t.Helper()
	got := c.do("GET", target, "")
	if err := json.Unmarshal([]byte(got.body), &value); err != nil || got.status != http.StatusOK {
		c.t.Fatalf("%s: %v: %d %s", target, err, got.status, got.body)
	}
	return value
}

// upload is a second step whose body is still being sent.
type upload struct {
	caller
	conn *net.TCPConn
}

// beginUpload sends a request's head, with a header that says how its body will end.
func (c caller) beginUpload(method, location, framing string) upload {
	c.t.Helper()
	target, err := url.Parse(location)
	c.must(err)
	conn, err := net.Dial("tcp", target.Host)
	c.must(err)
	c.t.Cleanup(func() { conn.Close() })
	u := upload{c, conn.(*net.TCPConn)}
	u.send(fmt.Sprintf("%s %s HTTP/1.1\r\nHost: dfs\r\n%s\r\n\r\n", method, target.RequestURI(), framing))
	return u
}

const chunked = "Transfer-Encoding: chunked"

func (u upload) send(text string) {
	u.t.Helper()
	_, err := io.WriteString(u.conn, text)
	u.must(err)
}

// chunk sends a part of a chunked body. An empty one ends it.
func (u upload) chunk(text string) { u.send(fmt.Sprintf("%x\r\n%s\r\n", len(text), text)) }

// status waits for the reply.
func (u upload) status() int {
	u.t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(u.conn), nil)
	u.must(err)
	defer response.Body.Close()
	return response.StatusCode
}

// nodeAt names the datanode to which a redirect leads.
func (c caller) nodeAt(location string) string {
	c.t.Helper()
	for _, node := range c.Status().Datanodes {
		if strings.HasPrefix(location, node.HTTP+"/") {
			return node.Name
		}
	}
	c.t.Fatalf("%s is no datanode's", location)
	return ""
}
