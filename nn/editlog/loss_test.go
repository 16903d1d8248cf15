package editlog

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"dfs/internal/disk"
	"dfs/internal/disk/faultdisk"
	"dfs/nn/editlog/store"
	"dfs/rpc"
)

// lastBatchPage finds the last page that has been written.
func lastBatchPage(t testing.TB, fs *faultdisk.FS) (path string, offset int64) {
	for _, path := range slices.Backward(filesOf(fs, logDir+"/segment-")) {
		if used := len(strings.TrimRight(readFile(t, fs, path), "\x00")); used > 0 {
			return path, int64(used-1) / faultdisk.BlockSize * faultdisk.BlockSize
		}
	}
	t.Fatal("there is no batch")
	return "", 0
}

func (c *cluster) damageLastBatch(name string) {
	must(c.t, c.disks[name].Corrupt(lastBatchPage(c.t, c.disks[name])))
}

func (c *cluster) eraseLastBatch(name string) {
	path, offset := lastBatchPage(c.t, c.disks[name])
	data := []byte(readFile(c.t, c.disks[name], path))
	clear(data[offset:])
	must(c.t, disk.WriteFile(c.disks[name], path, data))
}

var losses = map[string]func(c *cluster, name string){
	"damaged last batch": (*cluster).damageLastBatch,
	"removed segments": func(c *cluster, name string) {
		path, _ := lastBatchPage(c.t, c.disks[name])
		must(c.t, c.disks[name].Remove(path))
	},
	"emptied folder": func(c *cluster, name string) {
		c.disks[name] = newDisk(0)
		must(c.t, Join(c.config(name)))
	},
}

func TestAVoterThatLostAnEntryHelpsNobodyWhoLacksIt(t *testing.T) {
	for name, lose := range losses {
		t.Run(name, func(t *testing.T) {
			withCluster(t, three, func(t *testing.T, c *cluster) {
				c.leader().commitUpTo(t, 10)
				c.converge(10)
				c.stop("nn3")
				c.leader().commitUpTo(t, 11)
				c.crash("nn2", "nn1")
				lose(c, "nn2")
				c.start("nn3")
				for range 2 {
					c.start("nn2")
					c.mustStayLeaderless()
					c.stop("nn2")
				}
				c.start("nn2")
				c.start("nn1")
				c.converge(11)

				// Now that it has caught up, it votes.
				time.Sleep(electionTimeout)
				c.crash("nn1")
				c.leader().commitUpTo(t, 12)
			})
		})
	}
}

func TestALeaderRefillsAVoterThatLostEntries(t *testing.T) {
	all := maps.Clone(losses)
	all["lost write"] = (*cluster).eraseLastBatch
	for name, lose := range all {
		t.Run(name, func(t *testing.T) {
			withCluster(t, three, func(t *testing.T, c *cluster) {
				leader := c.leader()
				term := leader.leads()
				leader.commitUpTo(t, 11)
				synctest.Wait()
				c.crash("nn2")
				lose(c, "nn2")
				c.start("nn2")
				c.converge(11)
				if leader.leads() != term {
					t.Error("it took an election")
				}
			})
		})
	}
}

func TestVotersThatAllLostTheirLastBatchElectTheLongestLog(t *testing.T) {
	for range 10 { // the order of their timeouts is random
		withCluster(t, three, func(t *testing.T, c *cluster) {
			c.leader().commitUpTo(t, 10)
			time.Sleep(2 * idleInterval)
			c.stop("nn3")
			c.leader().commitUpTo(t, 11)
			c.crash("nn2")
			c.leader().propose("unacknowledged")
			synctest.Wait()
			c.crash("nn1")
			for _, name := range three {
				c.damageLastBatch(name)
				c.start(name)
			}
			c.converge(11)
		})
	}
}

func TestAnEmptiedFounderDoesNotLeadAloneInMidReplay(t *testing.T) {
	withCluster(t, three[:1], func(t *testing.T, c *cluster) {
		c.limits = limits{segment: small.segment, checkpoint: 1 << 30, cache: 1 << 30, keepFirst: true}
		c.stop("nn1")
		c.start("nn1")
		large := strings.Repeat("x", 600<<10) // two do not fit in a message
		must(t, c.leader().commit(large), c.leader().commit(large))
		c.add("nn2", false)
		c.add("nn3", false)
		c.awaitVoters(3)
		c.crash("nn1")
		founder := c.join("nn1")
		c.disks["nn1"].Inject(func(op faultdisk.Op) error {
			if op.Kind == faultdisk.Write && op.Length > int64(len(large)) {
				c.isolate("nn1", true)
			}
			return nil
		})
		time.Sleep(time.Minute)
		if members := founder.log.Members(); len(members) != 1 || founder.leads() != 0 {
			t.Errorf("it knows of %v, and leads term %d", members, founder.leads())
		}
	})
}

func TestAFollowerStopsRatherThanDiverge(t *testing.T) {
	withCluster(t, three[:1], func(t *testing.T, c *cluster) {
		keeper := c.add("keeper", true)
		time.Sleep(2 * idleInterval)
		c.leader().commitUpTo(t, 1)
		c.converge(1)
		c.crash("nn1")
		c.damageLastBatch("nn1")
		c.start("nn1")
		eventually(t, "it stops", keeper.stopped)
		wantCode(t, keeper.err, rpc.Code_CORRUPT)
	})
}

// guardOfNN1 returns the guard of the first of three voters, whose log is empty.
func guardOfNN1(loss store.Loss) *lossGuard {
	return &lossGuard{state: &store.State{Member: 1, Term: 1, Loss: loss}, applied: &applied{members: membersOf(3, 0)}, cache: newEntryCache()}
}

func TestAfterALossAVoteGoesOnlyToTheLongestOfAllLogs(t *testing.T) {
	request := func(kind raftpb.MessageType, from, lastIndex uint64) *raftpb.Message {
		return &raftpb.Message{Type: &kind, From: &from, Term: new(uint64(2)), LogTerm: new(uint64(1)), Index: &lastIndex}
	}
	for _, loss := range []store.Loss{store.LostLastBatch, store.LostAnything} {
		g := guardOfNN1(loss)
		if g.allow(request(raftpb.MsgPreVote, 2, 5)) || g.allow(request(raftpb.MsgVote, 2, 5)) {
			t.Errorf("loss %d: it votes before it has heard from every voter", loss)
		}
		want := loss == store.LostLastBatch
		if g.allow(request(raftpb.MsgPreVote, 3, 6)) != want || g.allow(request(raftpb.MsgVote, 3, 6)) != want {
			t.Errorf("loss %d: whether it votes for the longest log is not %v", loss, want)
		}
		if g.allow(request(raftpb.MsgVote, 2, 5)) || g.allow(request(raftpb.MsgTimeoutNow, 3, 0)) {
			t.Errorf("loss %d: it votes for a shorter log, or takes over", loss)
		}
	}
}

func TestALossEndsWhenTheIndexThatTheLeaderConfirmedIsApplied(t *testing.T) {
	g := guardOfNN1(store.LostAnything)
	var request []byte
	ask := func(r []byte) { request = r }
	g.applied.index = 6
	g.tick(ask)
	g.confirm(raft.ReadState{Index: 3, RequestCtx: []byte("from before the loss")})
	if g.tick(ask) {
		t.Fatal("an answer to another request ended the loss")
	}
	g.confirm(raft.ReadState{Index: 7, RequestCtx: request})
	if g.tick(ask) {
		t.Fatal("the loss ended before the index was applied")
	}
	g.applied.index = 7
	if !g.tick(ask) || g.state.Loss != store.NoLoss {
		t.Error("the loss did not end")
	}
}
