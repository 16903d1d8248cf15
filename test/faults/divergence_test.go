package faults

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"dfs/internal/config"
	"dfs/internal/disk"
	"dfs/internal/health"
	"dfs/nn/editlog/store"
	"dfs/rpc"
	"dfs/rpc/transport"
	"dfs/test/cluster"
)

// checkpoint has a namenode write an image.
func (r *rig) checkpoint(name string) {
	r.t.Helper()
	conn, err := transport.ConnectNamenode(nil, &rpc.Endpoint{Socket: config.Socket(r.Folder(name)), Owner: uint32(os.Geteuid())})
	r.must(err)
	defer conn.Close()
	_, err = rpc.NewAdminClient(conn).Checkpoint(ctx, &rpc.Empty{})
	r.must(err)
}

// stopAndAlter stops a namenode, and changes some bytes in its newest image as bad memory
// could have: every checksum holds afterwards.
func (r *rig) stopAndAlter(name, old, new string) {
	r.t.Helper()
	r.Stop(name)
	folder := store.Folder{FS: disk.OS, Dir: filepath.Join(r.Folder(name), "edits")}
	images, err := filepath.Glob(folder.Dir + "/image-*")
	r.must(err)
	var newest store.Image
	_, err = fmt.Sscanf(filepath.Base(slices.Max(images)), "image-%d-%d", &newest.Index, &newest.Segment)
	r.must(err)
	r.must(folder.LoadImage(newest, func(header store.Header, from io.Reader) error {
		state, err := io.ReadAll(from)
		if err != nil || !bytes.Contains(state, []byte(old)) {
			return fmt.Errorf("the image lacks %q: %w", old, err)
		}
		altered := bytes.NewReader(bytes.ReplaceAll(state, []byte(old), []byte(new)))
		_, err = folder.SaveImage(newest, func(w io.Writer) error { return store.WriteImage(w, header, altered) })
		return err
	}))
}

// statesAgree says whether all namenodes are in step, with one hash.
func statesAgree(s health.Status) bool {
	first := s.Namenodes[0]
	return inStep(s) && first.StateHash != "" && !slices.ContainsFunc(s.Namenodes, func(node health.Namenode) bool {
		return node.StateHash != first.StateHash || node.State == "diverged"
	})
}

func (r *rig) oldLogs(name string) int {
	old, err := filepath.Glob(filepath.Join(r.Folder(name), "edits.old-*"))
	r.must(err)
	return len(old)
}

// startWithOneLink returns a cluster whose namenodes all have a link, and its followers.
func startWithOneLink(t *testing.T) (r *rig, leader string, followers []string) {
	r = start(t, cluster.Options{Namenodes: 3, Datanodes: 1, Settings: []string{"replication=1"}})
	r.Shell("ln -s right-target $M/link")
	r.WaitForStatus("the hashes to agree", statesAgree)
	first := r.status().Namenodes[0].StateIndex
	// The followers joined from an image, and have votes once the leader has logged that.
	r.WaitForStatus("the next comparison", func(s health.Status) bool { return statesAgree(s) && s.Namenodes[0].StateIndex > first })
	leader = r.status().Leader
	for _, name := range namenodes {
		r.checkpoint(name)
	}
	return r, leader, slices.DeleteFunc([]string{"nn1", "nn2", "nn3"}, func(name string) bool { return name == leader })
}

func (r *rig) expectLink(want string) {
	r.t.Helper()
	target, err := r.dfs.Readlink(ctx, "/link")
	if err != nil || target != want {
		r.t.Fatalf("the link leads to %q (%v), and should to %q", target, err, want)
	}
}

func TestAFollowerThatDiffersTakesTheMajoritysImage(t *testing.T) {
	t.Parallel()
	r, leader, followers := startWithOneLink(t)
	wrong, other := followers[0], followers[1]
	r.stopAndAlter(wrong, "right-target", "wrong-target")
	process := r.Restart(wrong)
	process.WaitForLog("has stopped serving")
	process.WaitForLog("caught up from the leader's image")
	r.WaitForStatus("the hashes to agree", statesAgree)
	r.says(r.Run("dfs", "status"), "the state of "+wrong+" differed from the majority's")
	r.says(r.Run("curl", "-s", r.status().HTTP+"/metrics"), fmt.Sprintf("dfs_cluster_namenode_diverged{node=%q} 1", wrong))
	if r.oldLogs(wrong) != 1 || r.oldLogs(leader)+r.oldLogs(other) != 0 {
		t.Fatal("the log that was set aside is not just that of the namenode that differed")
	}

	// Only it has the newest entry now, so it must lead.
	r.Stop(other)
	check := r.put(kiB, "later")
	r.Stop(leader)
	r.Restart(other)
	r.WaitForStatus(wrong+" to lead", func(s health.Status) bool { return s.Leader == wrong })
	r.expectLink("right-target")
	check()
}

func TestALeaderThatDiffersIsReplacedOnlyByAMajority(t *testing.T) {
	t.Parallel()
	r, wrong, followers := startWithOneLink(t)
	r.WaitForStatus("the followers to have all of the image", inStep)
	r.Stop(followers[0])
	check := r.put(kiB, "later")
	r.Stop(followers[1])
	r.stopAndAlter(wrong, "right-target", "wrong-target")
	r.Restart(wrong)
	r.Restart(followers[0]) // it is behind, so the one that differs leads

	r.waitForAdvice("Start the namenodes that are down")
	r.says(r.Try("dfs", "status").Stdout, "Needs attention now: the namenodes hold different states")
	r.expectLink("wrong-target")
	if r.oldLogs(wrong)+r.oldLogs(followers[0]) != 0 {
		t.Fatal("a log was replaced without a majority")
	}

	r.Restart(followers[1])
	r.WaitForStatus("the hashes to agree", statesAgree)
	if r.oldLogs(wrong) != 1 || r.oldLogs(followers[0])+r.oldLogs(followers[1]) != 0 {
		t.Fatal("the log that was set aside is not just that of the namenode that differed")
	}
	r.expectLink("right-target")
	check()
}

func TestACopyOfAWrongStateOutvotesNobody(t *testing.T) {
	t.Parallel()
	r, wrong, followers := startWithOneLink(t)
	r.Stop(followers[0])
	r.put(kiB, "later")
	r.checkpoint(wrong)
	r.put(kiB, "last") // so that the other follower has all of that image
	r.Stop(followers[1])
	r.stopAndAlter(wrong, "right-target", "wrong-target")
	r.Restart(wrong)
	r.Restart(followers[0]).WaitForLog("caught up from the leader's image")
	r.Restart(followers[1])
	r.WaitForStatus("all three to give a hash", func(s health.Status) bool {
		return !slices.ContainsFunc(s.Namenodes, func(node health.Namenode) bool {
			return node.StateHash == "" || node.StateIndex != s.Namenodes[0].StateIndex
		})
	})
	r.waitForAdvice("the namenodes hold different states")
	if r.oldLogs(followers[1]) != 0 {
		t.Fatal("the only right state was replaced")
	}
}
