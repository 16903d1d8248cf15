package openfile

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestRangeSetAgreesWithABitmap(t *testing.T) {
	const unit, units = zoneSize / 8, 40
	random := rand.New(rand.NewPCG(1, 1))
	var set rangeSet
	var model [units]bool
	for range 20000 {
		start := random.IntN(units)
		end := min(start+random.IntN(12), units)
		r := byteRange{uint64(start) * unit, uint64(end) * unit}
		if got, want := set.covers(r), !slices.Contains(model[start:end], false); got != want {
			t.Fatalf("covers(%d, %d) is %t in %v", start, end, got, model)
		}
		if random.IntN(5) == 0 {
			set.cut(r.start)
			clear(model[start:])
			continue
		}
		set.add(r)
		copy(model[start:end], slices.Repeat([]bool{true}, end-start))
	}
}
