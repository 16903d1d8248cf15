// Package restore_test checks the client's walks of snapshots against a model.
package restore_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"dfs/client"
	"dfs/internal/require"
	"dfs/test/cluster"
)

// tree is what a walk saw at each path, with hard links as the first name of their file.
type tree map[string]string

var must = require.OK

func walk(ctx context.Context, t *rapid.T, dfs *client.Client, top string) (seen tree, inodes map[string]uint64) {
	seen, inodes = tree{}, map[string]uint64{}
	var visit func(name string)
	visit = func(name string) {
		full := path.Join(top, name)
		info, err := dfs.Lstat(ctx, full)
		must(t, err)
		var contents, tag []byte
		if info.Mode().IsRegular() {
			contents, err = dfs.ReadFile(ctx, full)
			must(t, err)
		}
		if info.Attr.HasXattrs {
			tag, _ = dfs.GetXattr(ctx, full, "user.tag")
		}
		seen[name] = fmt.Sprintf("%v %d %q %q %q", info.Mode(), info.Attr.Uid, contents, info.Attr.Target, tag)
		if !info.IsDir() {
			seen[name] += fmt.Sprint(" ", info.Attr.Mtime)
			inodes[name] = info.Attr.Inode
			return
		}
		for child, err := range dfs.Entries(ctx, full, "") {
			must(t, err)
			visit(path.Join(name, child.Name()))
		}
	}
	visit(".")
	return seen, inodes
}

// links gives each file the first of its names.
func links(inodes map[string]uint64) tree {
	first, names := map[uint64]string{}, tree{}
	for _, name := range slices.Sorted(maps.Keys(inodes)) {
		if first[inodes[name]] == "" {
			first[inodes[name]] = name
		}
		names[name] = first[inodes[name]]
	}
	return names
}

// scramble makes random changes, of which many are refused.
func scramble(ctx context.Context, t *rapid.T, dfs *client.Client, top string) {
	names := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 1, 2), func(parts []string) string {
		return path.Join(top, path.Join(parts...))
	})
	for step := range rapid.IntRange(0, 25).Draw(t, "steps") {
		name, text := names.Draw(t, "name"), fmt.Append(nil, step)
		switch rapid.IntRange(0, 10).Draw(t, "change") {
		case 0, 1:
			_ = dfs.WriteFile(ctx, name, text, 0o644)
		case 2:
			if file, err := dfs.OpenFile(ctx, name, os.O_WRONLY|os.O_APPEND, 0); err == nil {
				_, _ = file.Write(text)
				must(t, file.Close())
			}
		case 3:
			_ = dfs.MkdirAll(ctx, name, 0o755)
		case 4:
			_ = dfs.RemoveAll(ctx, name)
		case 5:
			_ = dfs.Rename(ctx, name, names.Draw(t, "to"))
		case 6:
			_ = dfs.Link(ctx, name, names.Draw(t, "to"))
		case 7:
			_ = dfs.Symlink(ctx, "/nowhere/"+string(text), name)
		case 8:
			_ = dfs.Chmod(ctx, name, fs.ModeSetuid|0o500|fs.FileMode(step))
		case 9:
			_ = dfs.Chown(ctx, name, step, step)
		case 10:
			_ = dfs.SetXattr(ctx, name, "user.tag", text)
		}
	}
}

func TestDiffSeesEveryChangeAndRestoreUndoesIt(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		_ = seed.Value.Set("1")
	}
	dfs, ctx, runs := cluster.Start(t, cluster.Options{}).Client(), t.Context(), 0
	rapid.Check(t, func(t *rapid.T) {
		runs++
		top := fmt.Sprint("/run", runs)
		must(t, dfs.MkdirAll(ctx, top+"/b", 0o755))
		must(t, dfs.WriteFile(ctx, top+"/a", []byte("linked"), 0o644))
		must(t, errors.Join(dfs.Link(ctx, top+"/a", top+"/b/a"), dfs.Link(ctx, top+"/a", top+"/b/c")))
		scramble(ctx, t, dfs, top)
		saved, savedInodes := walk(ctx, t, dfs, top)
		must(t, dfs.CreateSnapshot(ctx, top, "s"))
		scramble(ctx, t, dfs, top)
		changed, _ := walk(ctx, t, dfs, top)

		var reported []string
		must(t, dfs.DiffSnapshots(ctx, top, "s", "", func(d client.Difference) { reported = append(reported, d.Path) }))
		for _, name := range slices.Concat(slices.Collect(maps.Keys(saved)), slices.Collect(maps.Keys(changed))) {
			covers := func(report string) bool { return name == report || strings.HasPrefix(name, report+"/") }
			if differs := saved[name] != changed[name]; differs && !slices.ContainsFunc(reported, covers) || !differs && slices.Contains(reported, name) {
				t.Fatalf("%s went from %s to %s, and the diff is %v", name, saved[name], changed[name], reported)
			}
		}

		_, err := dfs.RestoreSnapshot(ctx, top, "s")
		must(t, err)
		restored, inodes := walk(ctx, t, dfs, top)
		if !maps.Equal(restored, saved) || !maps.Equal(links(inodes), links(savedInodes)) {
			t.Fatalf("saved    %v %v\nrestored %v %v", saved, links(savedInodes), restored, links(inodes))
		}
		if again, err := dfs.RestoreSnapshot(ctx, top, "s"); err != nil || again != (client.Rollback{}) {
			t.Fatalf("a second restore did %+v, %v", again, err)
		}
	})
}
