package webhdfs

import (
	"testing"

	"dfs/gateway/hadoop"
	"dfs/rpc"
)

func FuzzParams(f *testing.F) {
	f.Add("op=OPEN&offset=5&LENGTH=null&permission=1777&overwrite=True&x=a;b")
	f.Add("replication=-1&%zz")
	f.Fuzz(func(t *testing.T, query string) {
		p, err := parseParams(query)
		if err != nil {
			if rpc.CodeOf(err) != rpc.Code_INVALID {
				t.Fatal(err)
			}
			return
		}
		if p.offset < 0 || p.length < 0 || p.mode(0) > hadoop.ModeBits || p.modified > hadoop.MaxTime {
			t.Fatalf("out of range: %+v", p)
		}
		// A redirect must mean to the datanode what the request meant.
		again, err := parseParams(p.values.Encode())
		if err != nil || again.values.Encode() != p.values.Encode() || again.op != p.op || again.offset != p.offset || again.overwrite != p.overwrite {
			t.Fatalf("%+v became %+v, %v", p, again, err)
		}
	})
}
