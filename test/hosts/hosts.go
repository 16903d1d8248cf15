// Package hosts gives a test several machines, made of namespaces, on a network
// that it can cut and listen to. They look as if the dfs package were installed.
//
//	func TestMain(m *testing.M) { hosts.Main(m) }
//
//	net := hosts.New(t, "nn1", "dn1")
//	net.Host("nn1").Shell("dfs init && systemctl start dfs-namenode")
//	net.Host("dn1").Shell("ssh nn1 dfs invite datanode | dfs join")
//	heal := net.Cut([]string{"dn1"}, []string{"nn1"})
//
// Each host has its own name, address, /etc, /home, /mnt, /run, /srv and /var/lib, and
// the users dfs and alice. The real machine's are left alone: the test itself runs in
// a network namespace, from which it reaches every host and nothing else. When it
// ends, however it ends, so does every process on the hosts.
package hosts

import (
	"bufio"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"dfs/internal/config"
	"dfs/internal/require"
	"dfs/test/cluster"
)

// The ids of the users that every host has.
const (
	ServiceUID = 59820
	AliceUID   = 59821
)

// isolatedVariable holds the pid of a test binary that has left the machine's network.
const isolatedVariable = "DFS_TEST_ISOLATED"

// Main runs a package's tests in a network namespace of their own.
func Main(m *testing.M) {
	if os.Getenv(isolatedVariable) == strconv.Itoa(os.Getpid()) {
		if output, err := exec.Command("ip", "link", "set", "lo", "up").CombinedOutput(); err != nil {
			fmt.Fprintf(os.Stderr, "ip link: %v\n%s", err, output)
			os.Exit(1)
		}
		os.Exit(m.Run())
	}
	// Whatever the program needs must be fetched while there is a network.
	if output, err := exec.Command("go", "list", "dfs/cmd/dfs").CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "go list: %v\n%s", err, output)
		os.Exit(1)
	}
	runtime.LockOSThread()
	err := syscall.Unshare(syscall.CLONE_NEWNET)
	if err == nil {
		program, _ := os.Executable()
		err = syscall.Exec(program, os.Args, append(os.Environ(), fmt.Sprint(isolatedVariable, "=", os.Getpid())))
	}
	fmt.Fprintf(os.Stderr, "these tests make network namespaces, so they need root: %v\n", err)
	os.Exit(1)
}

//go:embed scripts
var scripts embed.FS

// Network is a test's hosts. Its Cluster runs commands beside them, and keeps their logs.
type Network struct {
	*cluster.Cluster
	t      testing.TB
	number int32 // its addresses are 10.NUMBER.0.0/24
	hosts  []*Host
}

var networks atomic.Int32

// New returns running hosts of those names.
func New(t testing.TB, names ...string) *Network {
	t.Helper()
	return NewWith(t, cluster.Options{}, names...)
}

// NewWith is New with options for the Cluster.
func NewWith(t testing.TB, options cluster.Options, names ...string) *Network {
	t.Helper()
	if os.Getenv(isolatedVariable) != strconv.Itoa(os.Getpid()) {
		t.Fatal("this package's TestMain must call hosts.Main")
	}
	n := &Network{Cluster: cluster.New(t, options), t: t, number: networks.Add(1) % 256}
	n.install()
	var table strings.Builder
	for i, name := range names {
		host := &Host{network: n, Name: name, IP: fmt.Sprintf("10.%d.0.%d", n.number, 10+i)}
		n.hosts = append(n.hosts, host)
		fmt.Fprintln(&table, host.IP, name)
	}
	n.must(os.WriteFile(filepath.Join(n.Dir, "hosts.txt"), []byte(table.String()), 0o644))

	bridge := fmt.Sprint("switch", n.number)
	n.Shell(fmt.Sprintf("ip link add %s up type bridge; ip address add 10.%d.0.1/24 dev %[1]s", bridge, n.number))
	t.Cleanup(func() { _ = exec.Command("ip", "link", "delete", bridge).Run() })
	for _, host := range n.hosts {
		host.boot(bridge)
	}
	return n
}

// install puts the scripts where the hosts find them.
func (n *Network) install() {
	n.must(os.CopyFS(n.Dir, scripts))
	n.Shell("chmod -R a+rx scripts; mkdir pids")
}

func (n *Network) must(err error) {
	n.t.Helper()
	require.OK(n.t, err)
}

// Host returns the host of that name.
func (n *Network) Host(name string) *Host {
	n.t.Helper()
	i := slices.IndexFunc(n.hosts, func(host *Host) bool { return host.Name == name })
	if i < 0 {
		n.t.Fatalf("there is no host %q", name)
	}
	return n.hosts[i]
}

// Has says whether there is a host of that name.
func (n *Network) Has(name string) bool { return slices.Contains(n.Others(), name) }

// Others returns the names of all hosts but these.
func (n *Network) Others(these ...string) (others []string) {
	for _, host := range n.hosts {
		if !slices.Contains(these, host.Name) {
			others = append(others, host.Name)
		}
	}
	return others
}

// AdminOn has the Cluster's Status, Client and waits use the admin that is set up on a host.
func (n *Network) AdminOn(name string) { n.Data = n.Host(name).Path("/etc/dfs/admin") }

// Host is one machine.
type Host struct {
	Name, IP string
	network  *Network
	pid      int // of the process that keeps its namespaces
}

func (h *Host) boot(bridge string) {
	n := h.network
	n.t.Helper()
	keeper := exec.Command(filepath.Join(n.Dir, "scripts", "boot"), h.Name, h.IP, bridge, cluster.Binary(n.t))
	keeper.Dir = n.Dir
	keeper.Env = append(os.Environ(), fmt.Sprint("SERVICE_UID=", ServiceUID), fmt.Sprint("ALICE_UID=", AliceUID))
	keeper.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS, Unshareflags: syscall.CLONE_NEWNS}
	power, err := keeper.StdinPipe()
	n.must(err)
	output, err := keeper.StdoutPipe()
	n.must(err)
	keeper.Stderr = keeper.Stdout
	n.must(keeper.Start())
	n.t.Cleanup(func() {
		_ = power.Close()
		_ = keeper.Wait()
	})
	h.pid = keeper.Process.Pid
	if line, _ := bufio.NewReader(output).ReadString('\n'); line != "up\n" {
		n.t.Fatalf("host %s did not start: %s", h.Name, line)
	}
}

// Path returns the name by which the test reaches a file of the host.
func (h *Host) Path(path string) string { return fmt.Sprintf("/proc/%d/root%s", h.pid, path) }

// Script returns a command, for the Cluster's Exec or Background, that runs a script as the host's root.
func (h *Host) Script(script string) *exec.Cmd {
	command := h.network.Command(filepath.Join(h.network.Dir, "scripts", "ssh"), h.Name, script)
	command.Env = append(command.Env, "HOSTS="+h.network.Dir)
	return command
}

// Try runs a script that may fail.
func (h *Host) Try(script string) cluster.Result {
	h.network.t.Helper()
	return h.network.Exec(h.Script(script))
}

// Shell runs a script that must succeed, and returns its output.
func (h *Host) Shell(script string) string {
	h.network.t.Helper()
	result := h.Try(script)
	if result.Status != 0 {
		h.network.t.Fatalf("%s# %s: exit status %d\n%s%s", h.Name, script, result.Status, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// Signal signals the host's "namenode" or "datanode".
func (h *Host) Signal(role string, signal syscall.Signal) {
	h.network.t.Helper()
	dir := h.Path("/var/lib/dfs/" + role)
	pid := config.Pid(dir)
	if pid <= 1 || !config.InUse(dir) {
		h.network.t.Fatalf("no %s runs on %s", role, h.Name)
	}
	h.network.must(syscall.Kill(pid, signal))
	if signal == syscall.SIGKILL {
		h.network.WaitFor(h.Name+" to die", func() bool { return !config.InUse(dir) })
	}
}
