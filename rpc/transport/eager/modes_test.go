package eager

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"testing"
	"testing/fstest"
	"time"
)

func TestMain(m *testing.M) {
	current.Store(&mode{lingers: true, polls: true})
	m.Run()
}

func inMode(t *testing.T, m mode) {
	before := current.Swap(&m)
	t.Cleanup(func() { current.Store(before) })
}

func TestAProgramThatEnablesNothingHasPlainSockets(t *testing.T) {
	inMode(t, mode{})
	TestAConnIsANetConn(t)
	TestHeldWritesKeepTheirOrder(t)
	near, _ := pair(t, "unix")
	must(t, near.SetDeadline(time.Now().Add(time.Millisecond)))
	if err := near.Readable.Await(); !errors.Is(err, os.ErrDeadlineExceeded) || near.Readable.epoll != nil {
		t.Errorf("a wait ended with %v, and the epoll instance %v", err, near.Readable.epoll)
	}
}

func TestNothingPollsUnlessItMay(t *testing.T) {
	for _, m := range []mode{{}, {lingers: true}} {
		inMode(t, m)
		looks, poller := 0, Poller{Moment: time.Minute}
		poller.Poll(func() bool { looks++; return false })
		if looks != 1 || poller.Lingers() != m.lingers {
			t.Errorf("%+v: it looked %d times, and lingers is %v", m, looks, poller.Lingers())
		}
	}
}

func TestQuotasAreFound(t *testing.T) {
	for name, test := range map[string]struct {
		groups, file, limit string
		want                bool
	}{
		"a service":       {"0::/system.slice/dfs.service", "system.slice/dfs.service/cpu.max", "150000 100000", true},
		"its slice":       {"0::/system.slice/dfs.service", "system.slice/cpu.max", "50000 100000", true},
		"no limit":        {"0::/system.slice/dfs.service", "system.slice/dfs.service/cpu.max", "max 100000", false},
		"another's limit": {"0::/a", "b/cpu.max", "50000 100000", false},
		"version 1":       {"3:cpuset:/\n2:cpu,cpuacct:/docker/1f", "cpu,cpuacct/cpu.cfs_quota_us", "50000", true},
		"version 1, none": {"2:cpu:/a", "cpu/a/cpu.cfs_quota_us", "-1", false},
		"no cgroups":      {"", "cpu.stat", "", false},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(test.groups)}, "sys/fs/cgroup/" + test.file: {Data: []byte(test.limit + "\n")}}
		if got := hasCPUQuota(root); got != test.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAConnectionOutlastsTheDescriptorLimit(t *testing.T) {
	near, far := pair(t, "unix")
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 1, Max: limit.Max}))
	defer func() { must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()
	must(t, near.SetReadDeadline(time.Now().Add(time.Millisecond)))
	if _, err := near.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a read of nothing ended with %v", err)
	}
	must(t, near.SetReadDeadline(time.Time{}))
	time.AfterFunc(10*time.Millisecond, func() { _, _ = far.Write([]byte{1}) })
	_, err := near.Read(make([]byte, 1))
	must(t, err)
}

// Closing a TLS connection writes to the socket, from any goroutine. The race detector judges this too.
func TestAnOfferMayMeetAnotherWrite(t *testing.T) {
	near, far := pair(t, "unix")
	writing := func(size int) func() error {
		return func() error { _, err := near.Write(make([]byte, size)); return err }
	}
	const large = 4 << 20
	if !near.Offer(writing(large)) {
		t.Fatal("the first offer was refused")
	}
	received := make(chan int64)
	go func() {
		n, _ := io.Copy(io.Discard, far)
		received <- n
	}()
	var other sync.WaitGroup
	other.Go(func() { _ = writing(1)() })
	for !near.Offer(writing(2)) {
		time.Sleep(time.Millisecond)
	}
	other.Wait()
	must(t, errors.Join(writing(4)(), near.CloseWrite()))
	if n := <-received; n != large+1+2+4 {
		t.Errorf("%d bytes came", n)
	}
}
