package editlog

import (
	"testing"
	"time"

	"dfs/nn/editlog/store"
)

func TestWhenAnImageIsDue(t *testing.T) {
	taken := time.Unix(1, 0)
	for name, c := range map[string]struct {
		imageSize, written, edits int64
		age                       time.Duration
		urgent, due               bool
	}{
		"little log":                     {written: 99, edits: 99, age: checkpointInterval - 1},
		"enough log":                     {written: 100, due: true},
		"enough edits":                   {edits: 100, due: true},
		"little beside a large image":    {imageSize: 8000, written: 3999, edits: 999},
		"log of half a large image":      {imageSize: 8000, written: 4000, due: true},
		"edits of an eighth of an image": {imageSize: 8000, edits: 1000, due: true},
		"an old image":                   {age: checkpointInterval, due: true},
		"a damaged image":                {urgent: true, due: true},
	} {
		newest := savedImage{Image: store.Image{Index: 5}, size: c.imageSize, taken: taken, written: 7}
		s := checkpointSchedule{minLog: 100, newest: newest, editBytes: c.edits, urgent: c.urgent}
		if due := s.imageDue(taken.Add(c.age), 6, 7+c.written); due != c.due {
			t.Errorf("%s: due is %v", name, due)
		}
		if s.imageDue(taken.Add(c.age), 5, 7+c.written) {
			t.Errorf("%s: it is due although nothing was applied", name)
		}
	}
}

func TestADatedCopyIsDueHourlyIfSomethingChanged(t *testing.T) {
	start := time.Unix(1, 0)
	s := checkpointSchedule{newest: savedImage{Image: store.Image{Index: 5}, taken: start}}
	if !s.datedCopyDue(start, 5) {
		t.Error("the first copy is not due")
	}
	s.lastDated = start
	later := start.Add(checkpointInterval)
	if s.datedCopyDue(later, 5) || s.datedCopyDue(later.Add(-1), 6) || !s.datedCopyDue(later, 6) {
		t.Error("a copy is due without a change, or too early, or not at all")
	}
	s.newest.taken = start.Add(time.Minute)
	if !s.datedCopyDue(later, 5) {
		t.Error("an image that is newer than the last copy is not copied")
	}
}
