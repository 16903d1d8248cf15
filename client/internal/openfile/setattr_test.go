package openfile

import (
	"syscall"
	"testing"

	"dfs/rpc"
)

func TestWhichChangesMayWaitForACommit(t *testing.T) {
	mode := func(mode uint32) *rpc.AttrChange { return &rpc.AttrChange{Mode: &mode} }
	chown, chgrp := &rpc.AttrChange{Uid: new(uint32(9))}, &rpc.AttrChange{Gid: new(uint32(9))}
	for _, test := range []struct {
		name           string
		uid, mode      uint32 // of the caller, and of a file that user 5 owns
		hasCertificate bool
		change         *rpc.AttrChange
		want           bool
	}{
		{"the owner's chmod", 5, 0o644, true, mode(0o755), true},
		{"another user's chmod", 6, 0o666, false, mode(0o777), false},
		{"the owner's chown", 5, 0o644, false, chown, false},
		{"the owner's chgrp", 5, 0o644, false, chgrp, false},
		{"root's chown", 0, 0o644, false, chown, true},
		{"the chown of a root that may be squashed", 0, 0o644, true, chown, false},
		{"fewer readers", 5, 0o644, false, mode(0o600), false},
		{"a new setuid bit", 5, 0o644, false, mode(0o4755), false},
		{"a new setgid bit", 5, 0o644, false, mode(0o2644), false},
		{"a chown of a setuid file", 0, 0o4755, false, chown, false},
	} {
		table, attr := &Table{hasCertificate: test.hasCertificate}, &rpc.Attr{Uid: 5, Gid: 5, Mode: syscall.S_IFREG | test.mode}
		n := &inode{table: table, attr: attr, queue: *queueOf(1), writer: &writer{lease: new(lease)}}
		if got := n.queueAttrChange(test.change, &rpc.Caller{Uid: test.uid, Gid: 5}); got != test.want {
			t.Errorf("%s: got %v", test.name, got)
		}
	}
}
