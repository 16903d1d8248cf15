package health

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"dfs/internal/clock"
	"dfs/rpc"
)

// warningOffset is the offset from which a wrong clock is a warning, and not only a note.
const warningOffset = 10 * time.Minute

// clocks names the nodes whose clocks are wrong.
func (r *Report) clocks(status *rpc.ClusterStatus) {
	wrong := slices.DeleteFunc(Nodes(status), func(node Node) bool { return node.offset().Abs() <= clock.Tolerance })
	slices.SortStableFunc(wrong, func(a, b Node) int { return cmp.Compare(b.offset().Abs(), a.offset().Abs()) })

	const most, advice = 5, "Set that machine's clock, and keep it right with NTP."
	for i, c := range wrong {
		level := Note
		if c.offset().Abs() > warningOffset {
			level = Warning
		}
		if i == most {
			r.add(level, fmt.Sprintf("the clocks of %d nodes are wrong in all", len(wrong)), "To see each one's offset, run: dfs status")
			return
		}
		r.add(level, fmt.Sprintf("the clock of %s is %s", c.Name, describeOffset(c.offset())), advice)
	}
}

// describeOffset returns words such as "1h0m0s ahead".
func describeOffset(offset time.Duration) string {
	if offset < 0 {
		return offset.Abs().Round(time.Second).String() + " behind"
	}
	return offset.Round(time.Second).String() + " ahead"
}
