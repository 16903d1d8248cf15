package access

import "testing"

func FuzzDecodeACL(f *testing.F) {
	f.Add([]byte(File{Mode: 0o640}.WholeACL()))
	f.Add([]byte(encode([]Entry{{Other, 0, 1}, {Owner, 0, 7}, {NamedUser, 5, 6}, {Mask, 0, 4}, {OwningGroup, 0, 5}})))
	f.Add([]byte("\x02\x00\x00\x00\x03"))
	f.Fuzz(func(t *testing.T, value []byte) {
		acl, err := DecodeACL(value)
		if err != nil || acl == "" {
			return
		}
		if got := (File{Mode: 0o777}).WithACL(acl).WholeACL(); got != acl {
			t.Errorf("%v is read back as %v", acl.Entries(), got.Entries())
		}
	})
}
