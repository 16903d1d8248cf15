package rpc

import (
	"strings"
	"testing"
)

func TestInTrash(t *testing.T) {
	for name, want := range map[string]bool{
		"/.trash": true, ".trash/a": true, "//.trash/": true, "/a/../.trash/b": true,
		"/": false, "/.trashy": false, "/a/.trash": false, "/.trash/../a": false,
	} {
		if InTrash(name) != want {
			t.Errorf("InTrash(%q) is not %v", name, want)
		}
	}
}

func TestTrashFolderNames(t *testing.T) {
	const byUID = "7 7.7 7.7.1"
	for user, want := range map[string]string{"ann": "ann ann.7 ann.7.1", "": byUID, "a/b": byUID, "..": byUID, SnapshotName: byUID, strings.Repeat("x", 224): byUID} {
		var got []string
		for name := range TrashFolderNames(user, 7) {
			if got = append(got, name); len(got) == 3 {
				break
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q: got %q, want %s", user, got, want)
		}
	}
}
