package editlog

import (
	"testing"
	"testing/synctest"

	"go.etcd.io/raft/v3/raftpb"

	"dfs/internal/disk/faultdisk"
	"dfs/nn/editlog/store"
)

func TestTheStateIsSavedOnlyIfItChangedOrTheLastBatchHasEntries(t *testing.T) {
	scenario(t, func(t *testing.T, _ *faultdisk.FS, config Config) {
		must(t, Join(config))
		d := &durableState{config: &config, applied: new(applied)}
		_, err := d.load(nil, func([]*raftpb.Entry) error { return nil })
		must(t, err)
		must(t, d.startWriting())
		defer func() { must(t, d.writer.Close()) }()
		synctest.Wait() // for the spare segment
		writes := func() bool {
			before := d.writer.Written()
			must(t, d.saveState())
			return d.writer.Written() > before
		}
		if writes() {
			t.Error("an unchanged state was written")
		}
		must(t, d.append([]*raftpb.Entry{{Index: new(uint64(1))}}))
		if !writes() || writes() {
			t.Error("entries were not followed by exactly one empty batch")
		}
		d.state.Loss = store.NoLoss
		if !d.mayHaveLost() || !writes() || d.mayHaveLost() {
			t.Error("the end of a loss does not count from when it is on disk")
		}
	})
}

func TestAVoterIsDispensableOnlyIfTheOthersAreAMajority(t *testing.T) {
	for voters, want := range []uint64{1, 0, 0, 1} { // with no voters, member 1 is a learner
		d := &durableState{state: store.State{Member: 1}, applied: &applied{members: membersOf(uint64(voters), 2)}}
		d.updateDispensable()
		if d.state.Dispensable != want {
			t.Errorf("with %d voters, Dispensable is %d", voters, d.state.Dispensable)
		}
	}
}
