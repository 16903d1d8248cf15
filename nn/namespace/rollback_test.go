package namespace

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"dfs/rpc"
)

// churn makes random changes, most of which succeed.
func (u *user) churn(random *rand.Rand, steps int) {
	path := func() string { return fmt.Sprintf("d%d/f%d", random.IntN(2), random.IntN(4)) }
	for range steps {
		dir, name, file := fmt.Sprint("d", random.IntN(2)), fmt.Sprint("s", random.IntN(2)), path()
		u.do(mkdir(dir, 0o755))
		u.do(mkdir("d0", 0o755))
		switch random.IntN(8) {
		case 0:
			u.do(rm(file))
		case 1:
			u.do(destroy(file))
		case 2:
			u.do(mv(file, path()))
		case 3:
			u.do(snap(dir, name))
		case 4:
			u.do(unsnap(dir, name))
		case 5:
			u.finishMaintenance()
		default:
			file = dir + file[2:]
			if u.do(stat(file)).Error == nil {
				u.grow(file, 10)
			} else {
				u.write(file, 10)
			}
		}
	}
}

func TestRollBackReturnsTheFilesAndNothingElse(t *testing.T) {
	for seed := range uint64(40) {
		random, u := rand.New(rand.NewPCG(seed, 0)), newCluster(t).login(0)
		u.churn(random, 40)
		u.write("probe", 1)
		u.mustEdit(&rpc.KeepBlocks{Keep: true})
		before, files := u.Clone(), words(u.find("/"))+fmt.Sprint(u.extents(at("probe")))

		u.churn(random, 40)
		u.grow("probe", 1)
		version, newer, newest := u.attr("probe").Version, u.write("newer", 1), u.attr("newer").Inode
		u.mustEdit(&rpc.NewEpoch{Epoch: 7})
		u.mustEdit(&rpc.PutRecord{Table: "revoked", Key: "k"})
		u.finishMaintenance()
		for block := range before.Blocks(0) {
			equal(t, "the liveness of a block from before", u.liveness(block.ID), Live)
		}

		rollback := &rpc.Edit{Time: u.now, Op: &rpc.Edit_RollBack{RollBack: &rpc.RollBack{}}}
		u.RollBack(before, u.Index()+1, rollback)
		u.recorder(rollback)
		u.restart()
		equal(t, "sessions", len(slices.Collect(u.Sessions())), 0)
		u = u.login(0)
		equal(t, "the files", words(u.find("/"))+fmt.Sprint(u.extents(at("probe"))), files)
		equal(t, "the liveness of a block from after", u.liveness(newer), Freed)
		equal(t, "the version has grown", u.attr("probe").Version > version, true)
		equal(t, "a grown block is reopened", u.grow("probe", 1) == u.extents(at("probe"))[0].Block, false)
		equal(t, "an inode id is reused", u.ok(touch("newer")).Attr.Inode <= newest, false)
		u.mustEdit(&rpc.PutRecord{Table: "revoked", Key: "k", Remove: true})
		u.churn(random, 40)
		u.checkEmpty()
	}
}
