package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"dfs/internal/config"
)

// With Options.Links, the processes of dfs reach the nodes through relays in the test. The
// program is built to put the value of relaysVariable before the name of each socket that
// it dials. The test's own Client is not relayed, so no cut touches it.
const relaysVariable = "DFS_TEST_RELAYS"

const relayPrefix = "relay/"

// writeRelayOverlay returns the path of the source file that dials, and that of its changed copy in dir.
func writeRelayOverlay(dir string) (original, changed string, err error) {
	folder, err := exec.Command("go", "list", "-f", "{{.Dir}}", "dfs/rpc/transport").Output()
	if err != nil {
		return "", "", fmt.Errorf("go list: %w", err)
	}
	original, changed = filepath.Join(strings.TrimSpace(string(folder)), "dial.go"), filepath.Join(dir, "dial.go")
	source, err := os.ReadFile(original)
	if err != nil {
		return "", "", err
	}
	before, after, found := bytes.Cut(source, []byte("rpc.SocketPrefix+to.Socket"))
	if !found {
		return "", "", errors.New("transport.Dial has changed: adapt writeRelayOverlay")
	}
	return original, changed, os.WriteFile(changed, fmt.Appendf(nil, "%srpc.SocketPrefix+os.Getenv(%q)+to.Socket%s", before, relaysVariable, after), 0o644)
}

// link is one direction between two processes, by their names.
type link struct{ from, to string }

// relays carries the bytes of every link.
type relays struct {
	data    string // the cluster's data folder
	running sync.WaitGroup

	mu  sync.Mutex
	cut map[link]chan struct{} // closed when the link is healed
}

// startRelays listens for each node that the options name, until the test ends.
func (c *Cluster) startRelays() {
	c.relays = &relays{data: c.Data, cut: map[link]chan struct{}{}}
	ctx, cancel := context.WithCancel(context.Background())
	c.t.Cleanup(func() {
		cancel()
		c.relays.running.Wait()
	})
	for prefix, count := range map[string]int{"nn": c.options.Namenodes, "dn": c.options.Datanodes} {
		if count == 0 {
			c.t.Fatal("Options.Links needs the numbers of namenodes and of datanodes")
		}
		for i := range count {
			name := fmt.Sprint(prefix, i+1)
			listener, err := net.Listen("unix", "@dfs/"+relayPrefix+config.Socket(c.Folder(name)))
			c.must(err)
			context.AfterFunc(ctx, func() { _ = listener.Close() })
			c.relays.running.Go(func() { c.relays.accept(ctx, listener, name) })
		}
	}
}

// CutOneWay holds back all that some nodes or mounts send to others, whoever dialled. The other
// direction goes on. When the cut is healed the bytes arrive, late, as they would over TCP.
func (c *Cluster) CutOneWay(senders, receivers []string) (heal func()) {
	c.t.Helper()
	if c.relays == nil {
		c.t.Fatal("CutOneWay needs Options.Links")
	}
	healed := make(chan struct{})
	c.relays.mu.Lock()
	defer c.relays.mu.Unlock()
	for _, from := range senders {
		for _, to := range receivers {
			c.relays.cut[link{from, to}] = healed // of two cuts of one link, the later counts
		}
	}
	return func() { close(healed) }
}

func (r *relays) accept(ctx context.Context, listener net.Listener, node string) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		r.running.Go(func() { r.connect(ctx, conn.(*net.UnixConn), node) })
	}
}

func (r *relays) connect(ctx context.Context, caller *net.UnixConn, node string) {
	defer caller.Close()
	name := r.nameOf(caller)
	server, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: "@dfs/" + config.Socket(filepath.Join(r.data, node))})
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _, _ = caller.Close(), server.Close() })()
	var back sync.WaitGroup
	back.Go(func() { r.carry(ctx, link{node, name}, server, caller) })
	r.carry(ctx, link{name, node}, caller, server)
	back.Wait()
}

// carry copies one direction of a connection, and then passes on its end.
func (r *relays) carry(ctx context.Context, over link, from, to *net.UnixConn) {
	defer func() { _, _ = from.CloseRead(), to.CloseWrite() }()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		r.waitWhileCut(ctx, over)
		if err != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func (r *relays) waitWhileCut(ctx context.Context, over link) {
	r.mu.Lock()
	healed := r.cut[over]
	r.mu.Unlock()
	if healed != nil {
		select {
		case <-healed:
		case <-ctx.Done():
		}
	}
}

// nameOf names a caller by the last of its arguments that is a folder in Data, or returns "".
func (r *relays) nameOf(caller *net.UnixConn) (name string) {
	var line []byte
	if socket, err := caller.SyscallConn(); err == nil {
		_ = socket.Control(func(fd uintptr) {
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				line, _ = os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", peer.Pid))
			}
		})
	}
	for argument := range strings.SplitSeq(string(line), "\x00") {
		if filepath.Dir(argument) == r.data {
			name = filepath.Base(argument)
		}
	}
	return name
}
