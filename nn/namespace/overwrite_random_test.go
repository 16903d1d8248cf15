package namespace

import (
	"fmt"
	"math/rand/v2"
	"path"
	"testing"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

// Bob may change every directory, and turns overwriting on wherever he can. Alice never does.
func TestNoSeriesOfRequestsLoosensAnothersFiles(t *testing.T) {
	for seed := range uint64(20) {
		root, alice, bob := sharedFile(t)
		root.recorder = ignoreEdit
		for _, name := range []string{"team/b/f", "team/b/g", "team/g", "team/b/kept"} {
			alice.write(name, 1)
			alice.ok(chmod(name, 0o666))
		}
		kept := root.ok(chattr("team/b/kept", "a")).Attr
		random := rand.New(rand.NewPCG(seed, 0))
		for step := range 150 {
			op := randomRearrangement(random, append(root.find("/"), prefixed(".trash", root.find("/.trash"))...))
			bob.do(op)
			state := root.newTxn()
			for k := range root.under(inodes, nil) {
				id, _ := k.cutID()
				if n := state.inodes.get(id); n.isRegular() && n.UID == alice.caller.Uid && state.mayOverwrite(n) {
					t.Fatalf("seed %d, step %d: after %T{%v}, inode %d can be overwritten", seed, step, op, op, id)
				}
			}
			equal(t, "the protected file", root.ok(&rpc.Stat{Ref: byID(kept)}).Attr.String(), kept.String())
		}
		checkRecords(t, root.State)
	}
}

func prefixed(dir string, names []string) (paths []string) {
	for _, name := range names {
		paths = append(paths, path.Join(dir, name))
	}
	return paths
}

func randomRearrangement(random *rand.Rand, paths []string) proto.Message {
	old := func() string { return paths[random.IntN(len(paths))] }
	near := func() string { return path.Join(path.Dir(old()), fmt.Sprintf("%c", "abfg"[random.IntN(4)])) }
	ops := []proto.Message{
		mv(old(), near()), mv(old(), old()+"/f"), ln(old(), near()), ln(old(), old()+"/g"), mkdir(near(), 0o777),
		&rpc.Rename{From: at(old()), To: at(old()), Exchange: true}, &rpc.Link{From: at(old()), To: at(old()), Replace: true},
		allowOverwrite(old()), allowOverwrite(path.Dir(old())), rm(old()), rmTree(old()), &rpc.Clear{Ref: at(old())},
		&rpc.RestoreTrash{Path: []byte(near())}, &rpc.RestoreTrash{Path: []byte("/team"), Since: new(int64(0))},
	}
	return ops[random.IntN(len(ops))]
}
