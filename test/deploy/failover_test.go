package deploy

import (
	"archive/tar"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// faults break a site, and return what mends it.
var faults = []struct {
	name  string
	cause func(*site) (mend func())
}{
	{"leader-killed", func(s *site) func() {
		leader := s.Host(s.leader())
		leader.Signal("namenode", syscall.SIGKILL)
		return func() { leader.Shell("systemctl start dfs-namenode") }
	}},
	{"leader-paused", func(s *site) func() {
		leader := s.Host(s.leader())
		leader.Signal("namenode", syscall.SIGSTOP)
		return func() { leader.Signal("namenode", syscall.SIGCONT) }
	}},
	{"leader-cut-off", func(s *site) func() {
		leader := s.leader()
		return s.Cut([]string{leader}, s.Others(leader))
	}},
	// That is the writer's own rack, with the leader in it.
	{"rack-cut-off", func(s *site) func() {
		rack := []string{"dn1", "dn2", s.leader()}
		return s.Cut(rack, s.Others(rack...))
	}},
}

func TestProgramsGoOnThroughFailures(t *testing.T) {
	s := newSite(t, wholeSite)
	// A lock and an open file, kept through all of it.
	s.Background("holder", s.Host("app1").Script(`exec 9>/mnt/dfs/shared/kept; flock 9; echo before >&9
		mkfifo /run/go-on; read </run/go-on; echo after >&9; exec 9>&-; touch /run/done`))
	s.await("app1", "test -p /run/go-on")
	for _, fault := range faults {
		t.Logf("%s: the longest stall was %v", fault.name, s.extractThrough(fault.name, fault.cause))
		s.Host("app2").Shell("! flock -n /mnt/dfs/shared/kept true")
	}
	s.Host("app2").Shell(`cd /mnt/dfs/shared; touch everywhere; setfattr -n user.dfs.replication -v 6 everywhere; seq 500000 >>everywhere`)
	heal := s.Cut([]string{"dn1", "dn2"}, s.Others("dn1", "dn2"))
	start := time.Now()
	s.Host("app1").Shell("seq 500000 | cmp - /mnt/dfs/shared/everywhere")
	t.Logf("with its nearest replicas cut off, a read took %v", time.Since(start))
	heal()

	s.Host("app1").Shell("echo >/run/go-on")
	s.await("app1", "test -e /run/done")
	contains(t, s.Host("app2").Shell("cat /mnt/dfs/shared/kept"), "before\nafter\n")
}

// BenchmarkStall reports how long tar waits, at the worst, for each kind of failure.
func BenchmarkStall(b *testing.B) {
	for _, fault := range faults {
		b.Run(fault.name, func(b *testing.B) {
			s := newSite(b, wholeSite)
			var worst, total time.Duration
			for round := 0; b.Loop(); round++ {
				s.Host("app1").Shell("umount /mnt/dfs; mount /mnt/dfs") // a mount grows patient with each timeout
				stall := s.extractThrough(fmt.Sprint(fault.name, round), fault.cause)
				worst, total = max(worst, stall), total+stall
			}
			b.ReportMetric(total.Seconds()/float64(b.N), "mean-s")
			b.ReportMetric(worst.Seconds(), "worst-s")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// extractThrough causes a fault during tar -x on one mount, and checks the files on
// the other before it mends the fault. It returns the longest that tar waited.
func (s *site) extractThrough(name string, cause func(*site) (mend func())) time.Duration {
	s.t.Helper()
	x := s.startExtraction(name)
	x.waitForMore(20)
	mend := cause(s)
	x.waitForMore(40)
	stall := x.finish()
	mend()
	s.waitForAll()
	return stall
}

// extraction is a tar -x on app1 of an archive that goes on until it is finished.
type extraction struct {
	site     *site
	dir      string
	wait     func() error
	files    atomic.Int64
	stopping atomic.Bool
	fed      chan error
	// Set before fed is.
	sums    strings.Builder
	longest time.Duration
}

func (s *site) startExtraction(name string) *extraction {
	s.t.Helper()
	x := &extraction{site: s, dir: "/mnt/dfs/shared/" + name, fed: make(chan error, 1)}
	input, archive, err := os.Pipe()
	check(s.t, err)
	defer input.Close()
	command := s.Host("app1").Script(fmt.Sprintf("umask 022; mkdir %s; tar -x -C %[1]s", x.dir))
	command.Stdin = input
	x.wait = s.Background("tar", command).Wait
	go func() {
		defer archive.Close()
		x.fed <- x.feed(tar.NewWriter(archive))
	}()
	return x
}

// feed stays just ahead of tar, as a pipe holds only a few of these files.
func (x *extraction) feed(archive *tar.Writer) error {
	random := rand.NewChaCha8([32]byte{})
	for i := 0; !x.stopping.Load(); i++ {
		data := make([]byte, 10_000+i*7919%20_000)
		_, _ = random.Read(data)
		name, start := fmt.Sprintf("d%d/f%d", i/16, i), time.Now()
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(data)), ModTime: time.Unix(1e9, 0)}); err != nil {
			return err
		}
		if _, err := archive.Write(data); err != nil {
			return err
		}
		fmt.Fprintf(&x.sums, "%x  %s\n", sha256.Sum256(data), name)
		x.longest = max(x.longest, time.Since(start))
		x.files.Add(1)
	}
	return archive.Close()
}

func (x *extraction) waitForMore(files int64) {
	x.site.t.Helper()
	goal := x.files.Load() + files
	x.site.WaitFor("tar to go on", func() bool { return x.files.Load() >= goal || len(x.fed) > 0 })
}

func (x *extraction) finish() (stall time.Duration) {
	s := x.site
	s.t.Helper()
	x.stopping.Store(true)
	check(s.t, x.wait())
	check(s.t, <-x.fed)
	verify := s.Host("app2").Script("cd " + x.dir + "; sha256sum --check --quiet")
	verify.Stdin = strings.NewReader(x.sums.String())
	if result := s.Exec(verify); result.Status != 0 {
		s.t.Fatalf("the files of %s differ: %+v", x.dir, result)
	}
	return x.longest
}
