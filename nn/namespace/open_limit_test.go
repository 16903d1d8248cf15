package namespace

import (
	"testing"

	"dfs/rpc"
)

func TestAnOpenMayAskForFewerExtentsButNotForMore(t *testing.T) {
	u := newCluster(t).login(0)
	u.writeInPieces("/f", 200)
	for asked, want := range map[uint32]uint64{0: maxLayout, 3: 3, 1000: maxLayout} {
		layout := u.ok(&rpc.Open{Ref: at("/f"), MaxExtents: asked}).Layout
		equal(t, "extents", uint64(len(layout.Extents)), want)
		equal(t, "the layout's end", layout.End, 10*want)
	}
}
