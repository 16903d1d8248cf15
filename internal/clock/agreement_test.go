package clock

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestMostClocksDecide(t *testing.T) {
	const hour, second = time.Hour, time.Second
	for name, test := range map[string]struct {
		others []time.Duration
		want   time.Duration
	}{
		"alone":                 {nil, 0},
		"one other is wrong":    {[]time.Duration{hour, second}, 0},
		"a tie, ahead":          {[]time.Duration{hour, hour, second}, 0},
		"a tie, behind":         {[]time.Duration{-hour}, 0},
		"no two agree":          {[]time.Duration{-hour, hour, 2 * hour}, 0},
		"this one is behind":    {[]time.Duration{hour - second, hour, hour + second}, hour},
		"this one, and another": {[]time.Duration{-hour, -hour, 5 * hour}, -hour},
	} {
		synctest.Test(t, func(t *testing.T) {
			var a Agreement
			for i, offset := range test.others {
				a.Hear(Node{Name: fmt.Sprint(i)}, time.Now().Add(offset).UnixNano())
			}
			a.Vote(time.Minute)
			if got := time.Until(a.Now()); got != test.want {
				t.Errorf("%s: the agreed clock is %v ahead, want %v", name, got, test.want)
			}
			time.Sleep(2 * time.Minute)
			if jumped := a.Vote(time.Minute); a.Correction() != 0 || jumped != (test.want != 0) {
				t.Errorf("%s: with the others silent, the correction is %v, and jumped is %v", name, a.Correction(), jumped)
			}
		})
	}
}
