package mount

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestParseOptions(t *testing.T) {
	for list, want := range map[string]Options{
		"": {},
		"rw,_netdev,nofail,noatime,x-systemd.automount,comment=a": {},
		"defaults,ro,suid,dev,nodev":                              {ReadOnly: true, Suid: true},
		`subdir=/a//b/,ro`:                                        {Subdir: "/a/b", ReadOnly: true},
		`subdir="a,b"`:                                            {Subdir: "/a,b"},
		`subdir=/a,subdir=/`:                                      {},
		"ro,rw,noexec,allow_other":                                {NoExec: true, AllowOther: true},
		`remount,sync,nosymfollow,strictatime,context="a:b:s0:c1,c2",user_id=0`: {Remount: true, Sync: true, NoSymFollow: true, labels: `context="a:b:s0:c1,c2",`},
	} {
		if got, err := ParseOptions(list); got != want || err != nil {
			t.Errorf("%q: got %+v, %v", list, got, err)
		}
	}
}

func FuzzParseOptions(f *testing.F) {
	f.Add(`ro,x-a=b,,ro=1,subdir="/a,b/"`)
	f.Fuzz(func(t *testing.T, list string) {
		if got, err := ParseOptions(list + ",ro"); err == nil && !got.ReadOnly {
			t.Fatal("the last option was lost")
		}
		if got, err := ParseOptions(list); err == nil {
			if again, err := ParseOptions(strings.Join(got.Fixed(), ",")); err != nil || again.Subdir != got.Subdir {
				t.Fatalf("%q became %q: %v", got.Subdir, again.Subdir, err)
			}
		}
		if _, err := ParseOptions(list + ",read-only"); err == nil {
			t.Fatal("an unknown option was accepted")
		}
	})
}

func TestRefusalsNameTheCure(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/file", nil, 0o644); err != nil {
		t.Fatal(err)
	}
	_, misspelt := ParseOptions("noatmie")
	for want, err := range map[string]error{
		"modprobe fuse":                   checkDevice(dir + "/fuse"),
		"(proc) is mounted there":         Check("/proc"),
		"file is not a folder":            Check(dir + "/file/below"),
		`"noatmie" is not a mount option`: misspelt,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCheckTouchesNothing(t *testing.T) {
	dir := t.TempDir()
	if err := Check(dir + "/missing/too"); err != nil {
		t.Fatal(err)
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		t.Fatalf("it made %v", entries)
	}
	if _, inside, err := Locate(dir); inside || err != nil {
		t.Fatalf("a local folder is inside a mount: %v, %v", inside, err)
	}
}

func TestResolveFollowsLinksAndPassesMissingNames(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	for link, target := range map[string]string{"relative": "a/b", "absolute": dir + "/relative", "loop": "loop"} {
		if err := os.Symlink(target, link); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := resolve("absolute/../c//"); got != dir+"/a/c" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := resolve("loop"); err == nil {
		t.Error("a loop was resolved")
	}
}
