package rpc

import (
	"path"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// maxSubdir keeps a certificate small enough for a handshake.
const maxSubdir = 4095

// CheckSubdir refuses what cannot be the tree to which a credential is confined.
func CheckSubdir(subdir string) error {
	switch {
	case subdir == "/":
		return Errorf(Code_INVALID, "/ is the whole cluster: leave --subdir out")
	case !path.IsAbs(subdir) || path.Clean(subdir) != subdir || len(subdir) > maxSubdir:
		return Errorf(Code_INVALID, "%.64q is not a clean, absolute path of up to %d bytes", subdir, maxSubdir)
	case InTrash(subdir) || slices.Contains(strings.Split(subdir, "/"), SnapshotName):
		return Errorf(Code_INVALID, "%q is in the trash or a snapshot: give a directory of the live tree", subdir)
	}
	return nil
}

// IsUnder says whether a clean, absolute path is a directory's, or lies under it. Every path lies under "".
func IsUnder(name, dir string) bool {
	return dir == "" || strings.HasPrefix(name+"/", strings.TrimSuffix(dir, "/")+"/")
}

// HasRef says whether a request names a file with a Ref.
func (r *Request) HasRef() (found bool) {
	ref := (*Ref)(nil).ProtoReflect().Descriptor()
	r.Message().ProtoReflect().Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
		found = field.Message() == ref
		return !found
	})
	return found
}
