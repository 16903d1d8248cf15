package config

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"dfs/rpc"
)

const (
	clusterText = `version = 1
cluster = "c1"
rack = "/dc1/rack2"
keys = "keys"

[[namenodes]]
address = "a:8020"

[[namenodes]]
socket = "s"
owner = 7
`
	nodeText = `version = 1
role = "datanode"
name = "dn1"
disks = ["data", "/disk2/dfs/"]
reserve = "10g"
`
)

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestClientFileAsPeopleSaveIt(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clusterText)
	for name, text := range map[string]string{
		"plain":            clusterText,
		"windows":          "\uFEFF" + strings.ReplaceAll(clusterText, "\n", "\r\n"),
		"utf-16":           utf16,
		"no final newline": strings.TrimSpace(clusterText),
	} {
		dir := t.TempDir()
		path := write(t, dir, ClusterName, text)
		got, err := LoadCluster(dir)
		want := &Cluster{Version: 1, ID: "c1", Rack: "/dc1/rack2", Keys: "keys", Path: path,
			Namenodes: []Namenode{{Address: "a:8020"}, {Socket: "s", Owner: 7}}}
		if err != nil || !reflect.DeepEqual(got, want) || got.KeysFolder() != filepath.Join(dir, "keys") {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestNodeFile(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, NodeName, nodeText)
	node, err := LoadNode(dir, rpc.RoleDatanode)
	if err != nil {
		t.Fatal(err)
	}
	if disks := []string{filepath.Join(node.Dir, "data"), "/disk2/dfs"}; !slices.Equal(node.DiskFolders(), disks) || node.Reserve != 10<<30 || node.Place().Rack != DefaultRack {
		t.Errorf("got %+v", node)
	}
	if err := node.Save(dir); err != nil {
		t.Fatal(err)
	}
	if again, err := LoadNode(dir, rpc.RoleDatanode); err != nil || !reflect.DeepEqual(again, node) {
		t.Errorf("after saving: got %+v, %v", again, err)
	}
	if _, err := LoadNode(dir, rpc.RoleNamenode); err == nil || !strings.Contains(err.Error(), "run it with dfs datanode") {
		t.Errorf("as a namenode: got %v", err)
	}
}

func TestANodeFileOfAnOlderVersionKeepsItsMeaning(t *testing.T) {
	dir := t.TempDir()
	for text, want := range map[string]Size{"1.125GiB": 9 << 27, "10Gb": 10 << 30, "1.500g": 3 << 29, "0.5": 0, "1024.5": 1024, "2 gigabytes": 2 << 30} {
		write(t, dir, NodeName, strings.Replace(nodeText, "10g", text, 1))
		if node, err := LoadNode(dir, rpc.RoleDatanode); err != nil || node.Reserve != want {
			t.Errorf("reserve = %q: got %+v, %v", text, node, err)
		}
	}

	write(t, dir, NodeName, strings.Replace(nodeText, "/disk2/dfs", dir+"/disk,/dfs", 1))
	if _, err := LoadNode(dir, rpc.RoleDatanode); err == nil || !strings.Contains(err.Error(), "names several") {
		t.Errorf("with a list in one string: got %v", err)
	}
	if err := os.Mkdir(dir+"/disk,", 0o700); err != nil {
		t.Fatal(err)
	}
	if _, err := LoadNode(dir, rpc.RoleDatanode); err != nil {
		t.Errorf("with an unmounted disk whose name ends in a comma: got %v", err)
	}
}

func TestRefusalsNameTheKeyAndTheLine(t *testing.T) {
	for _, test := range []struct{ text, old, with, want string }{
		{clusterText, "rack =", "rak =", `f:3: unknown key "rak"`},
		{clusterText, "owner", "user", `f:11: unknown key "namenodes.user"`},
		{clusterText, "/dc1/rack2", "rack 2", `f:3: rack: "rack 2" is not a rack`},
		{clusterText, "a:8020", "a", `f:7: namenodes.address: "a" is not an address`},
		{clusterText, `socket = "s"`, `address = "b:99999"`, `f:10: namenodes.address: "b:99999"`},
		{clusterText, `socket = "s"`, ``, `f: namenodes: number 2 needs an address or a socket`},
		{clusterText, "= 7", `= "7"`, `f:11: namenodes.owner: it must be a whole number`},
		{clusterText, "= 7", "= -7", `f:11: namenodes.owner:`},
		{clusterText, `"c1"`, `c1`, `f:2:`},
		{clusterText, `keys =`, `rack =`, `f:4:`},
		{clusterText, "version = 1", "version = 2\nnew = true", "f has format 2, and this dfs reads up to 1: upgrade dfs"},
		{clusterText, clusterText, "", "f: namenodes: there are none"},
		{nodeText, `"10g"`, "\u00a0\"10g\"", `f:5: U+00A0 may have come from a web page`},
		{nodeText, `"10g"`, `"lots"`, `f:5: reserve: "lots" is not a size`},
		{nodeText, `"10g"`, `-1`, `f:5: reserve: -1 is not a size`},
		{nodeText, `"10g"`, `true`, `f: "true" is not a size`},
		{nodeText, `= 1`, `= "1"`, `f:1: version: it must be a whole number`},
		{nodeText, `"dn1"`, `1`, `f:3: name: it must be text`},
		{nodeText, `"10g"`, `"9999999p"`, `f:5: reserve:`},
		{nodeText, `"dn1"`, `"dn 1"`, `f:3: name: "dn 1" is not a name`},
		{nodeText, `"datanode"`, `"mount"`, `f:2: role:`},
		{nodeText, `"/disk2/dfs/"`, `"./data/"`, `f:4: disks: "./data/" is named twice`},
		{nodeText, `["data", "/disk2/dfs/"]`, `"data"`, `f:4: disks: it must be a list`},
		{nodeText, `["data", "/disk2/dfs/"]`, `[]`, `f:4: disks: a datanode needs at least one`},
	} {
		var into document = &Cluster{}
		if test.text == nodeText {
			into = &Node{}
		}
		err := decode("f", []byte(strings.Replace(test.text, test.old, test.with, 1)), into)
		if err == nil || !strings.HasPrefix(err.Error(), test.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("with %s: got %v, want %s", test.with, err, test.want)
		}
	}
}

func TestFindClusterPrefersTheNearest(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	for _, name := range []string{"XDG_CONFIG_HOME", "XDG_DATA_HOME", ClusterVariable} {
		t.Setenv(name, "")
	}
	expect := func(want string) {
		t.Helper()
		if got, err := FindCluster(); got != want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
	expect(write(t, home, ".local/share/dfs/"+ClusterName, clusterText))
	expect(write(t, home, ".config/dfs/"+ClusterName, clusterText))
	expect(write(t, home, ".config/dfs/admin/"+ClusterName, clusterText))
	if got, _ := FindMountCluster(); got != filepath.Join(home, ".config/dfs", ClusterName) {
		t.Errorf("a mount would use %q", got)
	}
	t.Setenv(ClusterVariable, "/named/but/missing")
	expect("/named/but/missing")
}

func TestLockKeepsASecondProcessOut(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, PidName, "1\n") // as a crash leaves it
	if InUse(dir) {
		t.Fatal("a stale pid file counts as a lock")
	}
	lock, err := LockFolder(dir)
	if err != nil || !InUse(dir) || Pid(dir) != os.Getpid() {
		t.Fatalf("got %v, pid %d", err, Pid(dir))
	}
	_, err = LockFolder(dir)
	if inUse, ok := errors.AsType[*InUseError](err); !ok || inUse.Pid != os.Getpid() {
		t.Errorf("second lock: got %v", err)
	}
	lock.Release()
	if InUse(dir) || Pid(dir) != 0 {
		t.Error("the folder is still taken after Release")
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(clusterText))
	f.Add([]byte(nodeText))
	f.Add([]byte("namenodes = [{address = 'x'}]\n[a.b]\nc.d = 1"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, into := range []document{&Cluster{}, &Node{}} {
			if err := decode("f", data, into); err != nil && !strings.HasPrefix(err.Error(), "f") {
				t.Errorf("%v does not name the file", err)
			} else if err == nil && into.check() != nil {
				t.Errorf("accepted %+v", into)
			}
		}
	})
}
