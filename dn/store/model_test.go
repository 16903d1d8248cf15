package store

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"dfs/dn/buffer"
	"dfs/internal/disk"
	"dfs/internal/disk/faultdisk"
	"dfs/internal/require"
	"dfs/rpc"
)

// tiny makes a few kilobytes of writes fill packs and need files.
var tiny = geometry{small: 3 * chunkSize, minPack: 32 << 10, maxPack: 64 << 10, manual: true}

var noise = func() []byte {
	data := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}()

var check, wantCode = require.OK, require.Code

func newStore(files disk.FS, dir string) *Store {
	return New(Config{FS: files, Dir: dir, Node: 1, Logger: slog.New(slog.DiscardHandler), Changed: func(Key) {}})
}

// rig is a store beside a model of what it has promised.
type rig struct {
	*Store
	files  *faultdisk.FS
	wrap   func(*faultdisk.FS) disk.FS // may be nil
	paths  []string
	buffer []byte
	// promised has, for each key, what the store may hold: one thing, unless a change
	// has failed. Nil is no replica.
	promised map[Key][][]byte
	versions int
}

func newRig(seed uint64, paths ...string) *rig {
	if paths == nil {
		paths = []string{"/mnt/a"}
	}
	return &rig{files: faultdisk.New(seed, "/node", "/mnt"), paths: paths, buffer: buffer.New(64 << 10), promised: map[Key][][]byte{}}
}

func started(t testing.TB, paths ...string) *rig {
	r := newRig(1, paths...)
	check(t, r.open(r.files))
	return r
}

func (r *rig) open(files *faultdisk.FS) error {
	r.files, r.Store = files, newStore(files, "/node")
	if r.wrap != nil {
		r.fs = r.wrap(files)
	}
	r.geometry = tiny
	r.serial.Store(0) // so that runs repeat
	err := r.SetDisks(r.paths, 0)
	for _, v := range r.all() {
		err = errors.Join(err, v.err())
	}
	return err
}

func (r *rig) restart() error {
	r.Close()
	return r.open(r.files)
}

// maintain does what the background would, given time.
func (r *rig) maintain() {
	for _, v := range r.all() {
		v.renewPacks()
		v.compactor.round()
		v.compactor.round()
	}
}

func (r *rig) current(key Key) []byte {
	if options := r.promised[key]; len(options) > 0 {
		return options[0]
	}
	return nil
}

// fresh returns an empty replica whose capacity holds bytes that no other has had.
func (r *rig) fresh() []byte {
	r.versions++
	return noise[r.versions*97%(1<<20):][:0]
}

// attempt notes that a change may happen, and once it has, that it must have.
func (r *rig) attempt(key Key, next []byte, change func() error) error {
	r.promised[key] = [][]byte{r.current(key), next}
	err := change()
	if err == nil {
		r.promised[key] = [][]byte{next}
	}
	return err
}

func packet(offset int, data []byte) *rpc.Packet {
	aligned := buffer.New(chunkSize + len(data))[offset%chunkSize:][:len(data)]
	copy(aligned, data)
	return &rpc.Packet{Offset: uint64(offset), Data: aligned, Sums: rpc.AppendSums(nil, uint64(offset), data)}
}

// write sends a packet for each size, and syncs for each 0.
func (r *rig) write(w *Writer, key Key, data []byte, sizes []int) error {
	defer w.Close()
	for _, size := range sizes {
		offset := len(data)
		data = data[:offset+size]
		err := w.Write(packet(offset, data[offset:]))
		if err == nil && size == 0 {
			err = r.attempt(key, data, w.Sync)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) append(key Key, sizes ...int) error {
	data := r.current(key)
	if data == nil {
		data = r.fresh()
	}
	w, err := r.Append(key, uint64(len(data)))
	if err != nil {
		return err
	}
	return r.write(w, key, data, sizes)
}

func (r *rig) replace(key Key, size int) error {
	w, err := r.Replace(key)
	if err != nil {
		return err
	}
	return r.write(w, key, r.fresh(), []int{size, 0})
}

func (r *rig) delete(key Key) error {
	return r.attempt(key, nil, func() error { return r.Delete(key) })
}

// contents reads a range as a client would.
func contents(s *Store, key Key, offset, end int, buffer []byte) (data []byte, err error) {
	var p rpc.Packet
	for ; offset < end; offset += len(p.Data) {
		if err := s.Read(Range{Key: key, Offset: uint64(offset), End: uint64(end)}, buffer, &p); err != nil {
			return data, err
		}
		if err := p.Verify(); err != nil {
			return data, err
		}
		data = append(data, p.Data...)
	}
	return data, nil
}

func (r *rig) keys() []Key {
	return slices.Compact(slices.SortedFunc(slices.Values(append(r.Keys(), slices.Collect(maps.Keys(r.promised))...)), Key.Compare))
}

// settle checks that every promise is kept, and makes what it finds the only option.
func (r *rig) settle() error {
	for _, key := range r.keys() {
		options := r.promised[key]
		if options == nil {
			options = [][]byte{nil}
		}
		state, length := r.Stat(key)
		if state == rpc.Replica_CORRUPT && length == 0 && slices.ContainsFunc(options, func(data []byte) bool { return data == nil }) {
			// The file of a write that never ended. A namenode would have it deleted.
			if err := r.delete(key); err != nil {
				return err
			}
			continue
		}
		got, err := contents(r.Store, key, 0, int(length), r.buffer)
		i := slices.IndexFunc(options, func(data []byte) bool { return bytes.Equal(data, got) })
		if err != nil || i < 0 || state == rpc.Replica_CORRUPT {
			return fmt.Errorf("%v is %v with %d bytes (%v), and was promised %d", key, state, length, err, len(options[0]))
		}
		r.promised[key] = options[i : i+1]
	}
	return nil
}

// step does one random thing.
func (r *rig) step(random *rand.Rand) error {
	key := Key{Block: random.Uint64N(5) << 9, Shard: random.Uint32N(2)}
	size := func() int { return 1 + random.IntN(1<<(6+random.IntN(10))) }
	switch choice := random.IntN(20); {
	case choice < 7:
		return r.append(key, size(), 0)
	case choice < 10:
		return r.append(key, size(), size(), 0, size(), 0, size())
	case choice < 11:
		return r.append(key, (1+random.IntN(6))*chunkSize, 0)
	case choice < 13:
		return r.replace(key, size())
	case choice < 17:
		return r.delete(key)
	}
	r.maintain()
	return nil
}

func (r *rig) spaceUsed() (total int64) {
	for _, size := range r.files.Files() {
		total += size
	}
	return total
}

func TestStoreAgreesWithAModel(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		r := newRig(seed, []string{"/mnt/a", "/mnt/b"}[:1+seed%2]...)
		check(t, r.open(r.files))
		for i := range 300 {
			check(t, r.step(random))
			switch random.IntN(40) {
			case 0:
				check(t, r.restart())
			case 1:
				check(t, r.open(r.files.PowerCut()))
			case 2:
				check(t, r.open(r.files.Kill()))
			case 3:
			default:
				continue
			}
			if err := r.settle(); err != nil {
				t.Fatalf("seed %d, step %d: %v", seed, i, err)
			}
			r.checkRanges(t, random)
		}
		for _, key := range r.keys() {
			check(t, r.delete(key))
		}
		check(t, r.restart())
		r.maintain()
		for _, v := range r.all() {
			if x := v.index; len(x.entries)+len(x.several)+len(v.sealed) != 0 || x.bytes != 0 || x.replicas != 0 {
				t.Fatalf("seed %d: everything is deleted, but the index has %+v and the packs %v", seed, x, v.sealed)
			}
		}
		if used := r.spaceUsed(); used > int64(len(r.paths))*(128<<10+8<<10)+8<<10 {
			t.Fatalf("seed %d: everything is deleted, but there are %v", seed, r.files.Files())
		}
	}
}

func (r *rig) checkRanges(t *testing.T, random *rand.Rand) {
	var promised, used uint64
	for _, key := range r.keys() {
		want := r.current(key)
		promised += uint64(len(want))
		offset := random.IntN(len(want) + 1)
		end := offset + random.IntN(len(want)-offset+1)
		if got, err := contents(r.Store, key, offset, end, r.buffer); err != nil || !bytes.Equal(got, want[offset:end]) {
			t.Fatalf("%v has other bytes from %d to %d: %v", key, offset, end, err)
		}
	}
	for _, status := range r.Disks() {
		used += status.UsedBytes
	}
	if used != promised {
		t.Fatalf("the disks count %d bytes, and hold %d", used, promised)
	}
}
