package up

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// grow plans and writes a data folder, and describes its nodes.
func grow(dir string, options Options) (string, error) {
	f, err := readFolder(dir)
	if err == nil {
		err = f.plan(options)
	}
	if err == nil {
		err = f.write()
	}
	if err != nil {
		return "", err
	}
	var nodes []string
	for _, node := range f.nodes() {
		nodes = append(nodes, node.Name+node.Rack)
	}
	return strings.ReplaceAll(strings.Join(nodes, " "), "/rack", "@"), nil
}

func TestFolderOnlyGrows(t *testing.T) {
	dir := t.TempDir()
	for _, step := range []struct {
		remove  string
		options Options
		want    string
	}{
		{want: "nn1 dn1@1 dn2@2 dn3@1 dn4@2"},
		{want: "nn1 dn1@1 dn2@2 dn3@1 dn4@2"},
		{options: Options{Datanodes: 3}, want: "has 4 datanodes"},
		{options: Options{Racks: 3}, want: "are on 2 racks"},
		{options: Options{Datanodes: 6, Racks: 3, Namenodes: 2}, want: "nn1 nn2 dn1@1 dn2@2 dn3@1 dn4@2 dn5@3 dn6@3"},
		{options: Options{Namenodes: 1}, want: "has 2 namenodes"},
		{remove: "dn2", want: "nn1 nn2 dn1@1 dn3@1 dn4@2 dn5@3 dn6@3"},
		{options: Options{Datanodes: 6}, want: "nn1 nn2 dn1@1 dn3@1 dn4@2 dn5@3 dn6@3 dn7@2"},
		{remove: "nn2", want: "nn1 dn1@1"},
		{remove: "nn1", want: "but no namenode"},
	} {
		if step.remove != "" {
			if err := os.RemoveAll(filepath.Join(dir, step.remove)); err != nil {
				t.Fatal(err)
			}
		}
		got, err := grow(dir, step.options)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, step.want) {
			t.Fatalf("%+v: got %s", step, got)
		}
	}
}
