package blockmap

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"testing"
)

func randomEntry(random *rand.Rand) Entry {
	entry := Entry{Marks: uint8(random.IntN(3))}
	count := random.IntN(6)
	if random.IntN(200) == 0 {
		count = 512
	}
	for range count {
		entry.Replicas = append(entry.Replicas, Replica{
			Length: uint32(random.IntN(3)) << 30,
			Holder: Holder(1 + random.IntN(5)*(MaxHolder-1)/4),
			Shard:  uint8(random.IntN(MaxShard + 1)),
			Flags:  Flags(random.Uint32()) & (Corrupt | Unconfirmed | Needed),
		})
	}
	slices.SortStableFunc(entry.Replicas, func(a, b Replica) int { return cmp.Compare(a.Length, b.Length) })
	return entry
}

func same(a, b Entry) bool { return a.Marks == b.Marks && slices.Equal(a.Replicas, b.Replicas) }

func TestAgreesWithAModel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	bases := []uint64{0, 7<<32 | 1<<segmentBits - 1000, 1<<64 - 2000}
	var m Map
	model := map[uint64]Entry{}
	for round := range 12 {
		for range 8000 {
			id := bases[random.IntN(len(bases))] + random.Uint64N(2000)
			m.Prefetch(&[PrefetchBatch]uint64{id})
			var entry Entry
			m.Load(id, &entry)
			if !same(entry, model[id]) {
				t.Fatalf("%x is %v, want %v", id, entry, model[id])
			}
			entry = (Entry{})
			if round%4 == 0 || random.IntN(20) == 0 {
				entry = randomEntry(random)
			}
			m.Store(id, entry)
			model[id] = entry
			if same(entry, Entry{}) {
				delete(model, id)
			}
		}
		checkScan(t, &m, model, bases[round%len(bases)]+random.Uint64N(2000))
		checkCounts(t, &m, model)
	}
	for id := range model {
		m.Store(id, Entry{})
	}
	if len(m.segments) != 0 {
		t.Errorf("an empty map has %d segments", len(m.segments))
	}
}

func checkScan(t *testing.T, m *Map, model map[uint64]Entry, from uint64) {
	var got []uint64
	m.Scan(from, func(id uint64, entry *Entry) bool {
		got = append(got, id)
		if !same(*entry, model[id]) {
			t.Fatalf("%x is %v, want %v", id, entry, model[id])
		}
		return true
	})
	want := slices.DeleteFunc(slices.Sorted(maps.Keys(model)), func(id uint64) bool { return id < from })
	if !slices.Equal(got, want) {
		t.Fatalf("a scan from %x found %d ids, want %d", from, len(got), len(want))
	}
}

func checkCounts(t *testing.T, m *Map, model map[uint64]Entry) {
	marked, holdings, corrupt := make([]Count, 3), map[Holder]Holdings{}, 0
	for _, entry := range model {
		marked[entry.Marks].Blocks++
		marked[entry.Marks].Replicas += len(entry.Replicas)
		for _, replica := range entry.Replicas {
			old := holdings[replica.Holder]
			holdings[replica.Holder] = Holdings{old.Replicas + 1, old.Needed + int(replica.Flags&Needed/Needed)}
			corrupt += int(replica.Flags & Corrupt / Corrupt)
		}
	}
	if got := []Count{m.Marked(0), m.Marked(1), m.Marked(2)}; !reflect.DeepEqual(got, marked) || m.Corrupt() != corrupt {
		t.Fatalf("counted %v and %d corrupt, want %v and %d", got, m.Corrupt(), marked, corrupt)
	}
	for holder, want := range holdings {
		if got := m.Holdings(holder); got != want {
			t.Fatalf("holder %d has %v, want %v", holder, got, want)
		}
	}
}

func heapBytes() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestMemoryFollowsTheNumberOfBlocks(t *testing.T) {
	ids := rand.New(rand.NewPCG(1, 2)).Perm(300_000)
	m := &Map{}
	before := heapBytes()
	for _, id := range ids {
		m.Store(uint64(id), Entry{Replicas: []Replica{{Holder: 1}, {Holder: 2}, {Holder: 3}}})
	}
	stored := len(ids)
	for _, kept := range []int{stored, stored * 2 / 3, stored / 10, stored / 50} {
		for ; stored > kept; stored-- {
			m.Store(uint64(ids[stored-1]), Entry{})
		}
		each := float64(heapBytes()-before) / float64(kept)
		t.Logf("%d blocks take %.1f bytes each", kept, each)
		if each > 20 {
			t.Fail()
		}
	}
	runtime.KeepAlive(m)
	runtime.KeepAlive(ids)
}
