package store

import (
	"slices"
	"testing"
	"time"
)

func TestAWrongClockCostsNoDatedImage(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, wrong := range []time.Duration{60 * day, -60 * day} {
		fs, folder := newFolder()
		index := uint64(0)
		keep := func(at time.Time) string {
			index++
			saveImage(t, folder, Image{index, 1}, imageOf(t, index, 1, nil))
			must(t, folder.KeepDated(Image{index, 1}, at))
			return at.Format(datedName)
		}
		var wanted []string
		for days := range keptDays {
			wanted = append(wanted, keep(start.AddDate(0, 0, days)))
		}
		// The clock is wrong for some hours of the last day.
		for hour := range 20 {
			at := start.AddDate(0, 0, keptDays-1).Add(time.Duration(1+hour) * time.Hour)
			if hour >= 5 && hour < 10 {
				at = at.Add(wrong)
			}
			wanted = append(wanted, keep(at))
		}
		names, err := fs.List("/log/dated")
		must(t, err)
		for _, name := range wanted {
			if !slices.Contains(names, name) {
				t.Errorf("with a clock %v ahead, %s is gone", wrong, name)
			}
		}
	}
}
