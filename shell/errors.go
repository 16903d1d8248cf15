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

func usageErrorf(format string, args ...any) error { return usageError(fmt.Sprintf(format, args...)) }

// hadoopError is an error in Hadoop's words, which scripts search for.
type hadoopError string

func (e hadoopError) Error() string { return string(e) }

func hadoopErrorf(format string, args ...any) error { return hadoopError(fmt.Sprintf(format, args...)) }

var phrases = map[syscall.Errno]string{
	syscall.ENOENT:     "No such file or directory",
	syscall.ESTALE:     "No such file or directory",
	syscall.EEXIST:     "File exists",
	syscall.EISDIR:     "Is a directory",
	syscall.ENOTDIR:    "Is not a directory",
	syscall.EOPNOTSUPP: "Operation not supported",
}

// wrapError adds the item's path to an error, unless the error is nil or already in Hadoop's words.
func (it item) wrapError(err error) error {
	if err == nil || errors.As(err, new(hadoopError)) || errors.As(err, new(usageError)) {
		return err
	}
	return hadoopErrorf("`%s': %s", it.shown, describe(err))
}

// describe returns an error's message without its path.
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

// isAbsent recognises the error for a path that does not exist.
func isAbsent(err error) bool {
	return errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ESTALE)
}
