package dn

import (
	"testing"
	"time"

	"dfs/dn/store"
	"dfs/internal/disk/faultdisk"
	"dfs/rpc"
)

func smallWrite(block uint64, offset int, data []byte) *rpc.SmallWrite {
	return &rpc.SmallWrite{Block: block, Offset: uint64(offset), Token: token(block, true), Data: data, Sums: rpc.AppendSums(nil, uint64(offset), data)}
}

// batch sends writes in one request, and returns the result of each.
func (w *writer) batch(writes ...*rpc.SmallWrite) []error {
	w.t.Helper()
	check(w.t, w.QueueRequest(&rpc.BlockRequest{Op: rpc.BlockRequest_WRITE_BATCH, Writes: writes}))
	check(w.t, w.Flush())
	results, answered := make([]error, len(writes)), map[uint32]bool{}
	for len(answered) < len(writes) {
		ack := w.ack()
		check(w.t, ack.Error.Err())
		for _, answer := range ack.Answers {
			if answered[answer.Index] {
				w.t.Fatalf("write %d was answered twice", answer.Index)
			}
			results[answer.Index], answered[answer.Index] = answer.Error.Err(), true
		}
	}
	return results
}

func TestABadWriteHarmsNoOtherOfItsBatch(t *testing.T) {
	files := faultdisk.New(1, "/node")
	d := newNamenode(t).datanode(onFakeDisk(files))
	data := randomBytes(1, rpc.MaxSmallWrite+1)
	good := data[:5000]
	signed := func(permit rpc.Permit, at time.Time) func(*rpc.SmallWrite) {
		return func(w *rpc.SmallWrite) {
			permit.Block = w.Block
			w.Token = secret.Sign(permit, at)
		}
	}
	faults := []struct {
		spoil func(*rpc.SmallWrite)
		code  rpc.Code
	}{
		{func(w *rpc.SmallWrite) { w.Token = nil }, rpc.Code_BAD_TOKEN},
		{func(w *rpc.SmallWrite) { w.Token = token(w.Block-1, true) }, rpc.Code_BAD_TOKEN}, // that of the write before it
		{signed(rpc.Permit{End: 5000}, time.Now()), rpc.Code_BAD_TOKEN},
		{signed(rpc.Permit{End: 4999, Write: true}, time.Now()), rpc.Code_BAD_TOKEN},
		{signed(rpc.Permit{End: 5000, Write: true}, time.Now().Add(-time.Hour)), rpc.Code_BAD_TOKEN},
		{func(w *rpc.SmallWrite) { w.Sums[5]++ }, rpc.Code_CORRUPT},
		{func(w *rpc.SmallWrite) { w.Sums = w.Sums[:4] }, rpc.Code_CORRUPT},
		{func(w *rpc.SmallWrite) { w.Offset = rpc.ChunkSize }, rpc.Code_NO_REPLICA},
		{func(w *rpc.SmallWrite) { w.Data, w.Sums = data, rpc.AppendSums(nil, 0, data) }, rpc.Code_INVALID},
		{func(w *rpc.SmallWrite) { w.Block, w.Token = w.Block-1, token(w.Block-1, true) }, rpc.Code_INVALID},
	}
	var writes []*rpc.SmallWrite
	for i, fault := range faults {
		writes = append(writes, smallWrite(uint64(2*i+1), 0, good), smallWrite(uint64(2*i+2), 0, good))
		fault.spoil(writes[2*i+1])
	}
	w := d.connect()
	results := w.batch(writes...)
	for i, fault := range faults {
		check(t, results[2*i])
		wantCode(t, results[2*i+1], fault.code)
	}
	results = w.batch(smallWrite(1, 5000, data[5000:6000]), smallWrite(3, 0, good), smallWrite(5, 5000, nil))
	check(t, results[0])
	wantCode(t, results[1], rpc.Code_CONFLICT)
	check(t, results[2])

	d.config.FS = files.PowerCut()
	d.stop()
	d.start()
	d.holds(store.Key{Block: 1}, data[:6000])
	for i := 1; i < len(faults); i++ {
		d.holds(store.Key{Block: uint64(2*i + 1)}, good)
	}
	for i := range faults {
		_, err := d.read(store.Key{Block: uint64(2*i + 2)}, 0, 1)
		wantCode(t, err, rpc.Code_NO_REPLICA)
	}
}

func TestABatchHasABoundedNumberOfWrites(t *testing.T) {
	d := newNamenode(t).datanode()
	for _, count := range []int{0, rpc.MaxBatchWrites + 1} {
		request := &rpc.BlockRequest{Op: rpc.BlockRequest_WRITE_BATCH}
		for block := range uint64(count) {
			request.Writes = append(request.Writes, smallWrite(block+1, 0, []byte("x")))
		}
		w := d.begin(request)
		check(t, w.Flush())
		wantCode(t, w.ack().Error, rpc.Code_INVALID)
	}
}
