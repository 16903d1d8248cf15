package dircache

import (
	"slices"
	"strings"
	"testing"
)

// writeTree makes files of a few bytes, and their directories. It returns the paths by inode.
func (s scene) writeTree(files string) map[uint64]string {
	paths := map[uint64]string{}
	for path := range strings.FieldsSeq(files) {
		request := touch(path)
		request.GetCreate().Parents, request.GetCreate().Lease = true, true
		paths[s.writer.do(appendTo(s.writer.do(request), true)).Attr.Inode] = path
	}
	return paths
}

func TestLookingUpSomeSubdirectoriesBringsTheOthers(t *testing.T) {
	withScene(t, func(s scene) {
		s.writeTree("/e/1/f /e/2/f /e/3/f /e/4/f /e/5/f")
		s.third.do(stat("/e/2"))
		s.third.do(stat("/e/3"))
		s.third.misses(stat("/e/4"))
		s.third.do(stat("/e/4"))
		s.third.hits(stat("/e/5/f"), stat("/e/1/f"))
	})
}

func TestOpeningFilesBringsTheLayoutsOfAListedTree(t *testing.T) {
	withScene(t, func(s scene) {
		s.writeTree("/e/1/f /e/2/f /e/3/deep/f")
		s.third.do(ls("/e"))
		s.third.do(open("/e/1/f"))
		s.third.misses(open("/e/2/f"), open("/e/3/deep/f"))
		s.third.do(open("/e/2/f"))
		s.third.hits(open("/e/3/deep/f"))
	})
}

func TestNeighboursComeInTheOrderOfAWalk(t *testing.T) {
	withScene(t, func(s scene) {
		paths := s.writeTree("/e/0/f /e/1/a /e/1/b /e/1/c/f /e/1/d /e/2/f /e/3")
		s.third.do(open("/e/3"))
		s.third.do(ls("/e"))
		from := s.third.cached(stat("/e/1/b")).Attr.Inode
		for _, test := range []struct {
			limit  int
			beyond bool
			want   string
		}{
			{9, false, "/e/1/d /e/1/a"},
			{9, true, "/e/1/c/f /e/1/d /e/1/a /e/2/f /e/3"},
			{2, true, "/e/1/c/f /e/1/d"},
		} {
			var got []string
			for _, file := range s.third.cache.Neighbours(from, test.limit, test.beyond) {
				got = append(got, paths[file.Inode])
			}
			if !slices.Equal(got, strings.Fields(test.want)) {
				t.Errorf("%+v: got %v", test, got)
			}
		}
	})
}
