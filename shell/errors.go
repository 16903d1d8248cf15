package shell

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"

	"dfs/rpc"
)

// usageError is a mistake in the command line.
type usageError string

func (e usageError) Error() string { return string(e) }

func misuse(format string, args ...any) error { return usageError(fmt.Sprintf(format, args...)) }

// failure is an error in Hadoop's words, which scripts search for.
type failure string

func (e failure) Error() string { return string(e) }

func failf(format string, args ...any) error { return failure(fmt.Sprintf(format, args...)) }

var phrases = map[syscall.Errno]string{
	syscall.ENOENT:     "No such file or directory",
	syscall.ESTALE:     "No such file or directory",
	syscall.EEXIST:     "File exists",
	syscall.EISDIR:     "Is a directory",
	syscall.ENOTDIR:    "Is not a directory",
	syscall.EOPNOTSUPP: "Operation not supported",
}

// blame says which file an error is about, unless it is nil or says so already.
func (it item) blame(err error) error {
	if err == nil || errors.As(err, new(failure)) || errors.As(err, new(usageError)) {
		return err
	}
	return failf("`%s': %s", it.shown, describe(err))
}

// describe words an error without its path.
func describe(err error) string {
	errno, isErrno := errors.AsType[syscall.Errno](err)
	own, isOwn := errors.AsType[*rpc.Error](err)
	switch {
	case phrases[errno] != "":
		return phrases[errno]
	case isOwn && errors.Is(err, fs.ErrPermission):
		return "Permission denied: " + strings.TrimPrefix(own.Error(), "permission denied: ")
	case isOwn:
		return own.Error()
	case isErrno:
		return strings.ToUpper(errno.Error()[:1]) + errno.Error()[1:]
	}
	return err.Error()
}

// isAbsent recognises a path that leads nowhere.
func isAbsent(err error) bool {
	return errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ESTALE)
}
