package web

import (
	"crypto/tls"
	"net/http"
	"strings"
	"testing"
	"time"

	"dfs/internal/config"
	"dfs/rpc"
)

func listening(t *testing.T, node config.Node) (*Server, error) {
	s := &Server{Config: Config{Node: &node}}
	err := s.listen()
	if err == nil {
		t.Cleanup(func() { s.listener.Close() })
	}
	return s, err
}

func TestANodeFindsAFreePortAndKeepsIt(t *testing.T) {
	node := config.Node{Role: rpc.RoleNamenode, Name: "nn2", Dir: t.TempDir()}
	first, err := listening(t, node)
	if err != nil {
		t.Fatal(err)
	}
	second, err := listening(t, node)
	if err != nil || second.URL == first.URL || !strings.HasPrefix(second.URL, "http://127.0.0.1:") {
		t.Fatalf("beside %s: %s, %v", first.URL, second.URL, err)
	}
	node.HTTP = first.bound().String()
	if _, err := listening(t, node); err == nil {
		t.Error("an address that was asked for is taken, and the node took another")
	}

	spare := defaultAddresses(&node)[0]
	node.Name = "nn1"
	if got := defaultAddresses(&node); got[0] != "127.0.0.1:9870" || got[1] != spare {
		t.Errorf("nn1 tries %v, and its folder's port is %s", got[:2], spare)
	}
}

func TestPlainHTTPStaysOnLoopback(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		if _, err := listening(t, config.Node{HTTP: address}); err == nil || !strings.Contains(err.Error(), "loopback") {
			t.Errorf("%s without a certificate: %v", address, err)
		}
	}
}

// The addresses here are only compared. Nothing dials them.
func TestNearestDatanode(t *testing.T) {
	var nodes []*rpc.Datanode
	for _, node := range [][2]string{
		{"", "x"}, {"http://127.0.0.1:1", "x"}, {"https://192.0.2.1:1", "x"}, {"https://192.0.2.2:1", "y"}, {"https://worker3:1", "z"},
		{"http://127.0.0.1:2", rpc.Machine()},
	} {
		nodes = append(nodes, &rpc.Datanode{Http: node[0], Place: &rpc.Place{Machine: node[1]}})
	}
	d := new(Datanodes)
	d.hosts.expires = time.Now().Add(time.Hour)
	d.hosts.names = map[string][]string{"192.0.2.2": nil, "192.0.2.3": {"Worker3.example."}, "192.0.2.30": {"worker30."}, "127.0.0.1": nil}
	for _, c := range []struct {
		peer, avoid string
		secure      *tls.ConnectionState
		want        string
	}{
		{peer: "192.0.2.2", want: "https://192.0.2.2:1"},
		{peer: "192.0.2.3", want: "https://worker3:1"},
		{peer: "192.0.2.30", want: "https://192.0.2.1:1"},
		{peer: "192.0.2.30", avoid: "192.0.2.1", want: "https://192.0.2.2:1"},
		{peer: "192.0.2.2", avoid: "192.0.2.2:1", want: "https://192.0.2.1:1"},
		{peer: "127.0.0.1", want: "http://127.0.0.1:2"},
		{peer: "127.0.0.1", secure: new(tls.ConnectionState), want: "https://192.0.2.1:1"},
	} {
		request := &http.Request{RemoteAddr: c.peer + ":5", TLS: c.secure}
		if got := d.nearest(t.Context(), request, nodes, []string{c.avoid}).GetHttp(); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
