package hadoop

import (
	"strings"
	"syscall"
	"testing"

	"dfs/internal/access"
	"dfs/rpc"
)

func TestACLOperations(t *testing.T) {
	h := New(nil, &rpc.Credential{})
	dir := access.File{Mode: syscall.S_IFDIR | 0o750}
	for _, step := range []struct {
		operation  ACLOperation
		spec, want string
	}{
		{ModifyACLEntries, "u:7001:rw", "user::rwx user:7001:rw- group::r-x mask::rwx other::---"},
		{ModifyACLEntries, "g:7002:w,m::r", "user::rwx user:7001:rw- group::r-x group:7002:-w- mask::r-- other::---"},
		{RemoveACLEntries, "mask:", "it needs a mask"},
		{RemoveACLEntries, "user:7001,group:7002", "user::rwx group::r-x mask::r-x other::---"},
		{ModifyACLEntries, "m::-", "user::rwx group::r-x mask::--- other::---"},
		{ModifyACLEntries, "d:u:7001:w", "mask::--- other::--- default:user::rwx default:user:7001:-w- default:group::r-x default:mask::rwx default:other::---"},
		{SetACL, "u:7001:r", "it needs entries for the owner"},
		{SetACL, "u::r,u::w,g::-,o::-", "two entries"},
		{SetACL, "o::x,g::r,u::rw,u:7003:x", "user::rw- user:7003:--x group::r-- mask::r-x other::--x default:user::rwx"},
		{RemoveDefaultACL, "", "mask::r-x other::--x."},
		{RemoveACL, "", "user::rw- group::r-- other::--x."},
	} {
		entries, _ := ParseACL(step.spec, step.operation != RemoveACLEntries)
		given := map[bool][]access.Entry{}
		for _, e := range entries {
			resolved, _ := h.resolveACLEntry(e)
			given[e.Default] = append(given[e.Default], resolved)
		}
		acl, defaults, err := step.operation.apply(dir, given[false], given[true])
		got := []string{err.GetMessage()}
		if err == nil {
			dir = dir.WithACL(acl)
			dir.DefaultACL = defaults
			for _, e := range h.ACLEntries(&rpc.Attr{Mode: dir.Mode, Acl: []byte(dir.ACL), DefaultAcl: []byte(defaults)}) {
				got = append(got, e.String())
			}
		}
		if !strings.Contains(strings.Join(got, " ")+".", step.want) {
			t.Fatalf("operation %d with %q gave %q, want %q", step.operation, step.spec, got, step.want)
		}
	}
}

func FuzzParseACL(f *testing.F) {
	for _, spec := range []string{"u:bob:rw,d:g::r-x", "mask:x:r", "default", "user:a:r:w", ",", "o::"} {
		f.Add(spec)
	}
	f.Fuzz(func(t *testing.T, spec string) {
		entries, _ := ParseACL(spec, true)
		for _, e := range entries {
			if again, err := ParseACL(e.String(), true); err != nil || len(again) != 1 || again[0] != e {
				t.Errorf("%q is read back as %v: %v", e, again, err)
			}
		}
	})
}
