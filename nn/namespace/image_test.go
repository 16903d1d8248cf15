package namespace

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"dfs/rpc"
)

var writeGolden = flag.Bool("write-golden", false, "write the image of a new format version")

// sample returns a namespace that has a row in every table, and the edits that made it.
func sample(tb testing.TB) (u *user, edits []*rpc.Edit) {
	c := newFirstLevelCluster(tb)
	c.observe = func(edit *rpc.Edit) { edits = append(edits, edit) }
	u = c.login(0)
	u.configure("replication", 2)
	u.plantTree("/tree")
	u.ok(&rpc.Create{Ref: at("/tree/null"), Mode: typeCharacter | 0o666, Device: 259})
	u.ok(setXattr("/tree", rpc.QuotaBytesXattr, "1g"))
	u.ok(setXattr("/tree", rpc.QuotaFilesXattr, "100"))
	u.ok(setXattr("/tree/c/g", rpc.CodingXattr, "rs-3-2"))
	coded := u.largeFile("/large", 20)[0]
	u.mustEdit(&rpc.SealBlocks{Blocks: []uint64{coded}})
	u.mustEdit(&rpc.CodeBlock{Block: coded, Coding: &rpc.Coding{Data: 3, Parity: 2}, ShardCrcs: []uint32{1, 2, 3, 4, 5}})
	u.mustEdit(&rpc.NewEpoch{Epoch: 2})
	u.mustEdit(&rpc.PutRecord{Table: "nodes", Key: "dn1", Value: []byte("x"), Expires: 1 << 62})
	u.ok(snap("/tree", "s"))
	u.ok(setXattr("/tree/a", "user.colour", "blue"))
	u.ok(&rpc.Remove{Ref: at("/tree/c/g"), Hold: u.attr("/tree/c/g").Inode})
	u.ok(&rpc.SetLock{Ref: at("/large"), Lock: &rpc.Lock{Kind: rpc.Lock_SHARED, End: 9}})
	u.ok(&rpc.Clone{From: at("/large"), To: at("/clone")})
	u.ok(&rpc.Clear{Ref: at("/clone")})
	u.ok(mv("/clone", "/tree/a/sym"))
	u.ok(&rpc.Concat{Target: at("/tree/a/sym"), Sources: []*rpc.Ref{at("/tree/c/link")}})
	u.restore("/clone", nil)
	u.mustEdit(&rpc.KeepBlocks{Keep: true})
	u.write("/kept", 1)
	u.ok(destroy("/kept"))
	c.observe = nil
	return u, edits
}

// A released image must open for ever: add one for each version, and change none.
func TestVersion1Image(t *testing.T) {
	const golden = "testdata/version1.image"
	made, _ := sample(t)
	if *writeGolden {
		equal(t, "writing", os.WriteFile(golden, made.image(), 0o644), nil)
	}
	file, err := os.Open(golden)
	equal(t, "opening", err, nil)
	defer file.Close()
	loaded, err := Read(file)
	equal(t, "reading", err, nil)
	for in, table := range loaded.storedTables() {
		if table.Len() == 0 {
			t.Errorf("the image does not test table %d", in)
		}
	}
	var want, got codec
	made.code(&want)
	loaded.code(&got)
	equal(t, "the header", string(got.data), string(want.data))
	equal(t, "the rows are those that the same edits make now", bytes.Equal(dump(loaded, replies), dump(made.State, replies)), true)

	made.State = loaded
	_, live := made.Session(made.session)
	equal(t, "the cluster", fmt.Sprintln(made.Cluster(), string(made.Secret()), made.Epoch(), made.Settings(), live), "test secret 2 map[replication:2] true\n")
	equal(t, "an attribute in the snapshot", made.xattr("/tree/.snapshot/s/a", "user.colour"), "red")
	equal(t, "extents", len(made.extents(at("/large"))), 20)
	checkRecords(t, loaded)
}

func TestBadImagesAreRefused(t *testing.T) {
	u, _ := sample(t)
	image := u.image()
	for length := 0; length < len(image); length += 37 {
		if _, err := Read(bytes.NewReader(image[:length])); err == nil {
			t.Fatalf("the first %d of %d bytes were taken for an image", length, len(image))
		}
	}
	image[len(imageMagic)+3] = byte(rpc.LatestLevel + 1)
	if _, err := Read(bytes.NewReader(image)); err == nil || !strings.Contains(err.Error(), "run a newer dfs") {
		t.Fatalf("a newer image got %v", err)
	}
}

func TestACloneIsLeftAlone(t *testing.T) {
	u, _ := sample(t)
	clone := &cluster{TB: t, State: u.Clone()}
	before, written := clone.image(), make(chan []byte)
	go func() { written <- clone.image() }()
	u.configure("replication", 1)
	u.plantTree("/more")
	equal(t, "the image is the same", bytes.Equal(<-written, before) && bytes.Equal(clone.image(), before), true)
}

func FuzzRead(f *testing.F) {
	u, _ := sample(f)
	f.Add(u.image())
	f.Add(newCluster(f).image())
	f.Fuzz(func(t *testing.T, image []byte) {
		if loaded, err := Read(bytes.NewReader(image)); err == nil {
			c := &cluster{TB: t, State: loaded}
			c.restart()
			equal(t, "the rows survive another round", bytes.Equal(dump(c.State), dump(loaded)), true)
		}
	})
}

// FuzzApply gives two edits to a namespace, and asks it their requests as queries.
func FuzzApply(f *testing.F) {
	u, edits := sample(f)
	u.mustEdit(&rpc.KeepBlocks{})
	queries := []proto.Message{&rpc.List{Ref: at("tree/.snapshot/s")}, &rpc.Open{Ref: at("large"), Offset: 15}, getXattr("tree", rpc.UsageXattr), &rpc.ListSnapshots{}}
	for _, query := range queries {
		edits = append(edits, &rpc.Edit{Op: &rpc.Edit_Client{Client: u.request(query)}})
	}
	var previous []byte
	for _, edit := range edits {
		encoded, _ := proto.Marshal(edit)
		f.Add(previous, encoded)
		previous = encoded
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		s := u.Clone()
		for i, encoded := range [][]byte{first, second} {
			edit := &rpc.Edit{}
			if proto.Unmarshal(encoded, edit) != nil {
				return
			}
			if client := edit.GetClient(); client.GetRequest() != nil {
				client.Request.Id = 1<<20 + uint64(i)
				s.Query(client.Request)
			}
			before := dump(s, sessions, replies)
			if reply := s.Apply(s.Index()+1, edit); reply.Error != nil && !bytes.Equal(before, dump(s, sessions, replies)) {
				t.Fatalf("%v failed with %v, and changed the state", edit, reply.Error)
			}
		}
		checkRecords(t, s)
	})
}

func TestEmptyRequestsAreHarmless(t *testing.T) {
	u, _ := sample(t)
	for _, s := range []*State{New(), u.State} {
		equal(t, "a nil edit is refused", s.Apply(s.Index()+1, nil).Error != nil, true)
		equal(t, "a nil query is refused", s.Query(nil).Error != nil, true)
	}
	request := (&rpc.Request{}).ProtoReflect()
	ops := request.Descriptor().Oneofs().ByName("op").Fields()
	for i := range ops.Len() {
		u.login(1).do(request.NewField(ops.Get(i)).Message().Interface())
	}
	checkRecords(t, u.State)
}
