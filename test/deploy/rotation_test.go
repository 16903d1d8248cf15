package deploy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"dfs/internal/pki"
	"dfs/rpc"
	"dfs/rpc/transport"
	"dfs/test/cluster"
	"dfs/test/hosts"
)

// keepBusy writes and reads files through a mount and through a client, until stop is called. Any failure fails the test.
func (s *site) keepBusy(p party) (stop func()) {
	var stopped atomic.Bool
	var workers sync.WaitGroup
	workers.Go(func() {
		result := s.Host("team1").Try(`cd /mnt/dfs/shared; exec 9>long; i=0
			until test -e /run/stop; do i=$((i+1)); echo $i >&9; sync long; seq $i 50000 >f; seq $i 50000 | cmp - f; sleep 0.02; done
			exec 9>&-; seq $i | cmp - long`)
		if result.Status != 0 {
			s.t.Errorf("the mount failed: %+v", result)
		}
	})
	workers.Go(func() {
		for i := 0; !stopped.Load(); i++ {
			data := fmt.Appendf(nil, "%x", sha256.Sum256([]byte{byte(i)}))
			err := p.WriteFile(s.t.Context(), "/shared/by-client", data, 0o644)
			if read, readErr := p.ReadFile(s.t.Context(), "/shared/by-client"); err != nil || string(read) != string(data) {
				s.t.Errorf("round %d of the client: %v, %v", i, err, readErr)
				return
			}
			time.Sleep(20 * time.Millisecond)
		}
	})
	return sync.OnceFunc(func() {
		stopped.Store(true)
		s.Host("team1").Shell("touch /run/stop")
		workers.Wait()
	})
}

func copyKeys(t *testing.T, dir string) string {
	t.Helper()
	to := t.TempDir()
	check(t, os.CopyFS(to, os.DirFS(dir)))
	return to
}

func TestTheAuthorityIsRotatedUnderLoad(t *testing.T) {
	t.Parallel()
	s := newSite(t, "nn1 nn2 nn3 dn1 dn2 dn3 dn5 team1")
	ctx, admin := t.Context(), s.Host("nn1")
	s.Host("team1").Shell("ssh nn1 dfs invite mount | dfs join; mkdir -p /mnt/dfs; mount -t dfs dfs /mnt/dfs; mkdir /mnt/dfs/shared")
	busy := s.admit(&rpc.Credential{Role: "admin", Name: "busy"})
	admin.Shell("dfs invite user away --uid 1001 --subdir /shared | dfs join --dir /srv/away; dfs invite admin >/srv/unused; dfs token >/srv/token")
	s.Host("dn2").Shell("systemctl stop dfs-datanode")

	// What a backup and a namenode's folder hold. The test's own cluster accepts all of it for now.
	old := s.authority()
	leaked := map[string]*pki.Keys{
		"an admin's certificate from the old authority": reissue(t, copyKeys(t, busy.dir+"/keys"), old, old, 0),
		"a namenode's key": must(pki.Open(copyKeys(t, admin.Path("/var/lib/dfs/namenode/keys")))),
	}
	streams := map[string]*transport.ClientSession{}
	for what, keys := range leaked {
		check(t, s.dial(keys, rpc.RoleDatanode))
		streams[what] = must(transport.DialSession(ctx, keys, &rpc.Endpoint{Address: s.Host(s.leader()).IP + ":9820"}))
		check(t, streams[what].Send(&rpc.Requests{Hello: &rpc.Hello{Protocol: rpc.Protocol}}))
		must(streams[what].Recv())
	}
	check(t, busy.WriteFile(ctx, "/shared/kept", []byte("kept"), 0o644))
	before := must(busy.do(t, openRequest(byPath("/shared/kept"), 4))).Layout

	stop := s.keepBusy(busy)
	defer stop()
	s.await("team1", "test -s /mnt/dfs/shared/f")
	first := s.Host(s.leader())
	rotated := make(chan string, 1)
	go func() {
		result := admin.Try("dfs admin rotate-authority")
		rotated <- fmt.Sprintf("%s%sstatus %d", result.Stdout, result.Stderr, result.Status)
	}()
	s.WaitFor("the rotation to begin", func() bool {
		list, _ := busy.Trust().ListCredentials(ctx, &rpc.Empty{})
		return list.GetGeneration() == 1
	})
	first.Signal("namenode", syscall.SIGKILL)
	first.Shell("systemctl start dfs-namenode")
	contains(t, <-rotated, "are replaced", "datanode dn2 gets a certificate", "user away gets a certificate", "status 0")

	t.Log("those who were away come back by themselves")
	contains(t, admin.Shell("dfs fs --cluster /srv/away/cluster.toml -cat /shared/kept"), "kept")
	s.Host("dn2").Shell("systemctl start dfs-datanode")
	s.await("nn1", "! dfs admin certificates | grep 'new authority'")
	s.waitForAll()
	stop()
	contains(t, admin.Shell(`dfs token ca >/srv/ca
		curl -sSL --cacert /srv/ca -H "Authorization: Bearer $(cat /srv/token)" 'https://nn2:9870/webhdfs/v1/shared/kept?op=OPEN'`), "kept")
	s.refuses("nn1", "dfs join --dir /srv/late </srv/unused", "has been used, or has expired")
	admin.Shell("dfs invite admin | dfs join --dir /srv/late --name late; dfs status --cluster /srv/late/cluster.toml")

	t.Log("the old keys open nothing")
	for what, keys := range leaked {
		for _, err := streams[what].Recv(); err == nil; _, err = streams[what].Recv() { // it ends, or the test hangs
		}
		for _, node := range []string{"dn1:9866", "dn2:9866", "nn1:9820", "nn2:9820", "nn3:9820"} {
			host, port, _ := strings.Cut(node, ":")
			role := map[string]rpc.Role{"9820": rpc.RoleNamenode, "9866": rpc.RoleDatanode}[port]
			s.WaitFor(node+" to refuse "+what, func() bool {
				conn, err := transport.Dial(ctx, keys, &rpc.Endpoint{Address: s.Host(host).IP + ":" + port}, role)
				if err == nil {
					_ = conn.Close()
				}
				return errors.Is(err, transport.ErrRefused)
			})
		}
	}
	expect(t, "a block token from the old key", second(s.readBlock(busy, before.Extents[0], before.Locations[0].Token)), rpc.Code_BAD_TOKEN)
	contains(t, first.Shell("cat /var/lib/dfs/namenode/audit.log"), `"op":"rotate-authority"`)
}

func TestANamenodeThatIsDownDuringARotationCatchesUp(t *testing.T) {
	t.Parallel()
	s := newSiteWithClocks(t, "nn1", "nn2", "nn3", "dn1")
	admin := s.Host("nn1")
	s.Host("nn3").Shell("systemctl stop dfs-namenode")
	s.refuses("nn1", "dfs admin rotate-authority", "the old key of nn3 still gets in")
	s.SetClock("nn3", 40*day) // so its certificate has become due while it was down
	heal := s.Cut([]string{"nn3"}, s.Others("nn3"))
	s.Host("nn3").Shell("systemctl start dfs-namenode; sleep 2") // time in which it could renew from the old authority
	heal()
	s.await("nn1", "! dfs admin certificates | grep 'new authority'")
	s.SetClock("nn3", 0)
	s.Host("nn2").Shell("systemctl stop dfs-namenode")
	admin.Shell("echo kept | dfs fs -put - /f; dfs admin backup /srv/backup")

	t.Log("a later backup has the new keys")
	s.Host("nn3").Shell("systemctl stop dfs-namenode")
	admin.Shell("systemctl stop dfs-namenode; mv /var/lib/dfs/namenode /srv/lost; dfs admin restore /srv/backup; systemctl start dfs-namenode")
	s.await("nn1", "dfs fs -cat /f | grep kept")
}

// The datanodes connect at feature level 1, which lists no certificates, and stay connected while the level rises.
func TestTheAuthorityIsRotatedAfterAnUpgrade(t *testing.T) {
	t.Parallel()
	network := hosts.New(t, "nn1", "dn1", "dn2")
	network.UseProgram(cluster.Release(t, "1758d52"))
	s := setUpSite(t, network)
	admin := s.Host("nn1")
	admin.Shell("echo kept | dfs fs -put - /f; dfs invite datanode gone | dfs join --dir /srv/gone")
	s.follow("Upgrade")
	s.UseProgram(cluster.Binary(t))
	s.follow("Restart the nodes", s.waitForAll)
	s.follow("Finalize")
	s.await("nn1", "test $(dfs admin certificates | grep -c 'node.* 20..-.* 20..-') = 3") // each running node has an expiry date

	s.refuses("nn1", "dfs admin rotate-authority", "datanode gone has not reported its certificate")
	if said := admin.Shell("dfs admin revoke gone; dfs admin rotate-authority"); strings.Contains(said, "join again") {
		t.Fatal(said)
	}
	s.follow("Restart the nodes", s.waitForAll)
	contains(t, admin.Shell("dfs fs -cat /f"), "kept")
}
