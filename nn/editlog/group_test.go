package editlog

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"dfs/internal/disk/faultdisk"
	"dfs/rpc"
)

func TestFailover(t *testing.T) {
	for name, fault := range map[string]func(*cluster) (undo func()){
		"killed": func(c *cluster) func() {
			c.crash("nn1")
			return func() { c.start("nn1") }
		},
		"cut off": func(c *cluster) func() {
			c.isolate("nn1", true)
			return func() { c.isolate("nn1", false) }
		},
		"disk hangs": func(c *cluster) func() {
			_, release := holdSyncs(c.disks["nn1"])
			c.leader().propose(edit(20))
			eventually(c.t, "another leads", func() bool { return c.leader().name() != "nn1" })
			return release
		},
		"disk full": func(c *cluster) func() {
			c.disks["nn1"].SetCapacity(0)
			for i := 20; c.leader().name() == "nn1"; i++ {
				_ = c.leader().commit(edit(i))
				time.Sleep(electionTimeout)
			}
			return func() { c.disks["nn1"].SetCapacity(1 << 30) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, three, func(t *testing.T, c *cluster) {
				c.leader().commitUpTo(t, 20)
				undo := fault(c)
				leader := c.leader()
				term := leader.leads()
				leader.commitUpTo(t, 60)
				time.Sleep(2 * maxStall)
				if old := leader.status("nn1"); old.Lag == 0 || old.Live {
					t.Errorf("the old leader's status is %v", old)
				}
				undo()
				c.converge(60)
				time.Sleep(electionTimeout)
				if old := leader.status("nn1"); old.Lag != 0 || !old.Live || leader.leads() != term {
					t.Errorf("after its return, its status is %v and the term went from %d to %d", old, term, leader.leads())
				}
				if seen := c.running()["nn1"].log.Leader(); seen.GetName() != leader.name() {
					t.Errorf("it takes %v for the leader", seen)
				}
			})
		})
	}
}

func TestACutOffLeaderNeitherReadsNorWrites(t *testing.T) {
	withCluster(t, three, func(t *testing.T, c *cluster) {
		old := c.leader()
		old.commitUpTo(t, 5)
		must(t, old.log.Barrier(t.Context()))
		wantCode(t, c.running()["nn2"].log.Barrier(t.Context()), rpc.Code_NOT_LEADER)
		c.isolate("nn1", true)
		lost := old.propose("lost")
		wantCode(t, old.log.Barrier(t.Context()), rpc.Code_NOT_LEADER)
		wantCode(t, <-lost, rpc.Code_NOT_LEADER)
		c.leader().commitUpTo(t, 7)
		time.Sleep(2 * redialAfter)
		c.isolate("nn1", false)
		c.converge(7)
		c.crash("nn1")
		c.start("nn1")
		c.converge(7)
	})
}

func TestBarriersShareRounds(t *testing.T) {
	withCluster(t, three, func(t *testing.T, c *cluster) {
		leader, outcomes := c.leader(), make(chan error)
		c.isolate("nn1", true)
		for range 100 {
			go func() { outcomes <- leader.log.Barrier(t.Context()) }()
			synctest.Wait()
		}
		c.isolate("nn1", false)
		for range 100 {
			must(t, <-outcomes)
		}
		c.stop("nn1")
		if leader.log.barriers.serial != 2 {
			t.Errorf("one barrier and the 99 behind it took %d rounds", leader.log.barriers.serial)
		}
	})
}

func TestTheLeaderSendsWhileItSyncsAndSlowDisksCostNoElection(t *testing.T) {
	withCluster(t, three, func(t *testing.T, c *cluster) {
		leader := c.leader()
		term := leader.leads()
		for _, slow := range [][]string{{"nn1"}, {"nn2", "nn3"}} {
			time.Sleep(2 * idleInterval)
			followerOps := c.disks["nn2"].Ops()
			var releases []func()
			for _, name := range slow {
				_, release := holdSyncs(c.disks[name])
				releases = append(releases, release)
			}
			outcome := leader.propose(edit(len(leader.all())))
			time.Sleep(maxStall - time.Second)
			if len(outcome) > 0 || c.disks["nn2"].Ops() == followerOps {
				t.Errorf("while %q sync, the edit is answered, or has not reached a follower", slow)
			}
			for _, release := range releases {
				release()
			}
			must(t, <-outcome)
		}
		c.converge(2)
		if c.leader().leads() != term {
			t.Error("there was an election")
		}
	})
}

func TestALeaderThatStopsOrIsRemovedNamesItsSuccessor(t *testing.T) {
	withCluster(t, three, func(t *testing.T, c *cluster) {
		c.leader().commitUpTo(t, 5)
		must(t, c.leader().stop())
		c.stop("nn1")
		synctest.Wait()
		if c.leading() == nil {
			t.Fatal("the others wait for a timeout after a stop")
		}
		c.start("nn1")
		time.Sleep(electionTimeout)
		for voters := 2; voters > 0; voters-- {
			old := c.leader()
			must(t, old.log.RemoveMember(t.Context(), old.name()))
			synctest.Wait()
			if c.leading() == nil || c.leading() == old {
				t.Fatal("the others wait for a timeout after a removal")
			}
			c.stop(old.name())
			c.awaitVoters(voters)
		}
		last := c.leader()
		wantCode(t, last.log.RemoveMember(t.Context(), last.name()), rpc.Code_BUSY)
		last.commitUpTo(t, 9)
		c.crash(last.name())
		c.start(last.name())
		c.leader().mustHave(t, 9)
	})
}

func TestMembersAreAddedReplacedAndMoved(t *testing.T) {
	withCluster(t, three, func(t *testing.T, c *cluster) {
		leader, ctx := c.leader(), t.Context()
		leader.commitUpTo(t, 30)
		c.crash("nn3")
		time.Sleep(2 * liveFor)
		wantCode(t, leader.log.RemoveMember(ctx, "nn2"), rpc.Code_BUSY)
		wantCode(t, leader.log.RemoveMember(ctx, "nn9"), rpc.Code_NOT_FOUND)
		wantCode(t, leader.log.AddMember(ctx, &rpc.Member{Name: "nn9"}), rpc.Code_INVALID)
		wantCode(t, c.running()["nn2"].log.RemoveMember(ctx, "nn3"), rpc.Code_NOT_LEADER)
		must(t, leader.log.RemoveMember(ctx, "nn3"))

		// The old machine's folder cannot pass for the new member of the same name.
		must(t, leader.log.AddMember(ctx, &rpc.Member{Name: "nn3", Endpoint: &rpc.Endpoint{Socket: "nn3"}}))
		c.start("nn3")
		time.Sleep(time.Minute)
		if leader.status("nn3").Voter || leader.status("nn3").Live {
			t.Fatalf("its status is %v", leader.status("nn3"))
		}
		c.stop("nn3")
		replacement := c.join("nn3")
		c.awaitVoters(3)
		c.converge(30)
		if replacement.restores != 1 {
			t.Errorf("the new member loaded %d images", replacement.restores)
		}

		c.stop("nn2")
		moved := c.config("nn2")
		moved.Endpoint = &rpc.Endpoint{Socket: "elsewhere"}
		c.startWith(moved)
		leader.commitUpTo(t, 35)
		c.converge(35)
		eventually(t, "all know of the move", func() bool { return replacement.status("nn2").Endpoint.Socket == "elsewhere" })
	})
}

func TestAnotherClustersLeaderIsRefused(t *testing.T) {
	withCluster(t, three, func(t *testing.T, c *cluster) {
		c.leader().commitUpTo(t, 5)
		c.converge(5)
		c.crash("nn3")
		must(t, Salvage(c.config("nn3"), logDir))
		alone := c.start("nn3")
		must(t, alone.awaitLead(), c.running()["nn1"].commit("theirs"), alone.commit(edit(5)))
		time.Sleep(time.Minute)
		alone.mustHave(t, 6)
		if alone.leads() == 0 || c.running()["nn1"].status("nn3").Live {
			t.Error("the two logs talk to each other")
		}
	})
}

func TestTheSurvivorOfALostQuorumIsSalvaged(t *testing.T) {
	withCluster(t, three, func(t *testing.T, c *cluster) {
		c.leader().commitUpTo(t, 24)
		synctest.Wait()
		c.crash(three...) // before nn2 has written down that the last edit is committed
		must(t, Salvage(c.config("nn2"), logDir))
		c.start("nn2")
		c.leader().mustHave(t, 24)
		c.add("nn1", false)
		c.add("nn3", false)
		c.awaitVoters(3)
		c.crash("nn2")
		c.leader().commitUpTo(t, 30)
		c.converge(30)
	})
}

func TestACheckpointNodeKeepsDatedImagesAndRebuildsTheLog(t *testing.T) {
	withCluster(t, three[:1], func(t *testing.T, c *cluster) {
		leader := c.leader()
		leader.commitUpTo(t, 20)
		keeper := c.add("keeper", true)
		c.converge(20)
		time.Sleep(time.Minute)
		leader.commitUpTo(t, 22)
		time.Sleep(time.Minute)
		must(t, keeper.log.Checkpoint(t.Context()))
		leader.commitUpTo(t, 25)
		c.converge(25)
		if leader.status("keeper").Voter {
			t.Error("the checkpoint node votes")
		}
		c.crash("nn1")
		c.mustStayLeaderless()
		c.crash("keeper")

		fs := c.disks["keeper"]
		dated := filesOf(fs, "dated/2000-01-01T00-0")
		if len(dated) != 2 {
			t.Fatalf("the dated images are %q", dated)
		}
		config := configOn(fs, "new")
		for i, count := range []int{20, 22} {
			config.Dir = "/node/rebuilt" + strings.Repeat("-again", i)
			must(t, Rebuild(config, strings.NewReader(readFile(t, fs, dated[i]))))
			lead(t, config).mustHave(t, count)
		}
		wantCode(t, Salvage(config, logDir), rpc.Code_EXISTS)
		config.Dir = "/node/salvaged"
		must(t, Salvage(config, logDir))
		lead(t, config).mustHave(t, 25)
	})
}

func TestAnImageThatBreaksOffIsSentAgain(t *testing.T) {
	withCluster(t, three, func(t *testing.T, c *cluster) {
		c.stop("nn3")
		c.leader().commitUpTo(t, 30)
		once := failOnce(faultdisk.Write, errors.New("broken"))
		c.disks["nn3"].Inject(func(op faultdisk.Op) error {
			if strings.Contains(op.Path, "received") {
				return once(op)
			}
			return nil
		})
		c.start("nn3")
		c.converge(30)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		must(t, c.running()["nn3"].log.Checkpoint(ctx))
		if left := filesOf(c.disks["nn3"], "received"); len(left) > 0 {
			t.Errorf("%q are left", left)
		}
	})
}
