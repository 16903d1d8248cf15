package store

import "slices"

// An append takes in the runs before it once there are mergeRuns in a row that
// are shorter than shortRun. So a replica that was made of small appends is still
// read in long pieces, and each of its bytes is copied once.
const (
	mergeRuns = 16
	shortRun  = 16 << 10
)

// merged returns an append, with the runs before it if it is time for that.
func (v *volume) merged(c change) change {
	if c.split > c.offset || c.offset < mergeRuns*chunkSize {
		return c
	}
	runs := v.shortRunsBefore(c.key, c.offset)
	if runs == nil {
		return c
	}
	joined := change{record: c.record}
	joined.offset, joined.split = runs[0].offset, runs[0].offset
	for _, r := range runs {
		r.end = min(r.end, c.offset)
		if v.readPayload(&joined, r) != nil {
			return c
		}
	}
	joined.sums, joined.data = append(joined.sums, c.sums...), append(joined.data, c.data...)
	return joined
}

func (v *volume) shortRunsBefore(key Key, offset uint32) []run {
	v.mu.Lock()
	defer v.mu.Unlock()
	runs := v.index.several[key]
	end := runAfter(runs, offset-1) + 1
	if end < mergeRuns || end > len(runs) {
		return nil
	}
	runs = runs[end-mergeRuns : end]
	if slices.ContainsFunc(runs, func(r run) bool { return r.inFile() || r.end-r.offset >= shortRun }) {
		return nil
	}
	return slices.Clone(runs)
}
