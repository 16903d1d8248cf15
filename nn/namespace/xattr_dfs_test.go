package namespace

import (
	"fmt"
	"slices"
	"testing"

	"dfs/rpc"
)

func TestEverySettableXattrCanBeSetReadInspectedAndReset(t *testing.T) {
	values := map[string]string{
		rpc.ReplicationXattr: "2", rpc.BlockSizeXattr: "1048576", rpc.CodingXattr: rpc.CodingNames()[1],
		rpc.TrashXattr: "off", rpc.OverwriteXattr: "on", rpc.QuotaBytesXattr: "0", rpc.QuotaFilesXattr: "7",
	}
	u := newCluster(t).login(0)
	own := func() string { return fmt.Sprint(u.ok(&rpc.Inspect{Ref: at("/")}).Inspection.Settings) }
	for _, x := range dfsXattrs {
		if x.set == nil {
			u.fails(rpc.Code_NOT_PERMITTED, setXattr("/", x.name, "1"))
			continue
		}
		u.ok(setXattr("/", x.name, values[x.name]))
		equal(t, x.name, u.xattr("/", x.name), values[x.name])
		equal(t, "set on the directory", own(), fmt.Sprint(map[string]string{x.name: values[x.name]}))
		u.ok(&rpc.SetXattr{Ref: at("/"), Name: []byte(x.name), Remove: true})
		equal(t, "after a reset", own(), "map[]")
	}
}

func TestAnXattrIsUnknownBelowItsLevel(t *testing.T) {
	const name = rpc.XattrPrefix + "new"
	known := dfsXattrs
	t.Cleanup(func() { dfsXattrs = known })
	dfsXattrs = append(slices.Clone(known), dfsXattr{name: name, since: rpc.LatestLevel})
	for level, want := range map[rpc.Level]rpc.Code{rpc.FirstLevel: rpc.Code_INVALID, rpc.LatestLevel: rpc.Code_OK} {
		_, err := findDFSXattr(name, level)
		equal(t, fmt.Sprint("at level ", level), err.GetCode(), want)
	}
}
