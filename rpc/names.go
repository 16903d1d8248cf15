package rpc

import (
	"fmt"
	"iter"
	"path"
	"strings"
)

// CheckName refuses what cannot be the name of a directory's entry.
func CheckName(name string) *Error {
	if len(name) > MaxNameLength {
		return Errorf(Code_NAME_TOO_LONG, "the name %.32q... is longer than %d bytes", name, MaxNameLength)
	}
	if name == "" || name == "." || name == ".." || strings.IndexByte(name, '/') >= 0 || strings.IndexByte(name, 0) >= 0 {
		return Errorf(Code_INVALID, "%q cannot be a name", name)
	}
	return nil
}

// ErrNoSuchName is the failure of a lookup of a name that a directory does not have.
func ErrNoSuchName(name string) *Error {
	return Errorf(Code_NOT_FOUND, "%q: no such file or directory", name)
}

// TrashRoot holds a folder for each user, which holds one for each deletion.
const TrashRoot = "/" + TrashName

// InTrash says whether a path is TrashRoot or lies under it. It looks only at the text. A path
// can also lead there through a symbolic link: the directory's TrashXattr then reads "off".
func InTrash(name string) bool {
	rest, ok := strings.CutPrefix(path.Clean("/"+name), TrashRoot)
	return ok && (rest == "" || rest[0] == '/')
}

// TrashFolderNames yields, without end, the names that a user's folder in TrashRoot may have.
// The folder is the first of them that is free or that belongs to the uid: several uids can
// have one user name. Logged edits depend on these names, so they never change.
func TrashFolderNames(user string, uid uint32) iter.Seq[string] {
	if CheckName(user) != nil || len(user) > MaxNameLength-32 || user == SnapshotName {
		user = fmt.Sprint(uid)
	}
	return func(yield func(string) bool) {
		more := yield(user) && yield(fmt.Sprintf("%s.%d", user, uid))
		for i := 1; more; i++ {
			more = yield(fmt.Sprintf("%s.%d.%d", user, uid, i))
		}
	}
}
