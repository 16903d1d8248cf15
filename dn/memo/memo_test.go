package memo

import (
	"errors"
	"io/fs"
	"strings"
	"testing"

	"dfs/internal/disk/faultdisk"
	"dfs/rpc"
)

func written(t *testing.T, value string) (*faultdisk.FS, File[string]) {
	files := faultdisk.New(1)
	file := File[string]{FS: files, Path: "/memo", Kind: "test", Version: 2}
	if _, err := file.Read(); !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	if err := file.Write(value); err != nil {
		t.Fatal(err)
	}
	return files, file
}

func TestAnyOneBlockMayBeDamaged(t *testing.T) {
	value := strings.Repeat("long\n", 1000)
	for block := range int64(4) {
		files, file := written(t, value)
		if err := files.Corrupt(file.Path, block*pageSize); err != nil {
			t.Fatal(err)
		}
		if got, err := file.Read(); err != nil || got != value {
			t.Fatalf("block %d: %v", block, err)
		}
		if err := files.Corrupt(file.Path, (block+2)%4*pageSize); err != nil {
			t.Fatal(err)
		}
		if _, err := file.Read(); rpc.CodeOf(err) != rpc.Code_CORRUPT {
			t.Fatalf("block %d of both copies: %v", block, err)
		}
	}
}

func TestOnlyOlderVersionsOfTheSameKindAreRead(t *testing.T) {
	_, file := written(t, "value")
	for _, try := range []struct {
		kind    string
		version int
		want    rpc.Code
	}{{"test", 3, rpc.Code_OK}, {"test", 1, rpc.Code_UNSUPPORTED}, {"other", 2, rpc.Code_CORRUPT}} {
		file.Kind, file.Version = try.kind, try.version
		if _, err := file.Read(); rpc.CodeOf(err) != try.want {
			t.Errorf("%v: %v", try, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte("dfs test 1 00000000\n\"value\"\n\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if value, err := (File[string]{Kind: "test", Version: 1}).parse(text); err != nil && value != "" {
			t.Fatalf("got %q beside %v", value, err)
		}
	})
}
