package rpc

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"syscall"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// meanings is the one place that says what each kind of failure is to a program
// on the mount, to gRPC and to HTTP.
var meanings = map[Code]struct {
	errno syscall.Errno
	grpc  codes.Code
	http  int
}{
	Code_OK:              {0, codes.OK, http.StatusOK},
	Code_IO:              {syscall.EIO, codes.Internal, http.StatusInternalServerError},
	Code_NOT_FOUND:       {syscall.ENOENT, codes.NotFound, http.StatusNotFound},
	Code_EXISTS:          {syscall.EEXIST, codes.AlreadyExists, http.StatusForbidden},
	Code_NOT_DIRECTORY:   {syscall.ENOTDIR, codes.FailedPrecondition, http.StatusForbidden},
	Code_IS_DIRECTORY:    {syscall.EISDIR, codes.FailedPrecondition, http.StatusForbidden},
	Code_NOT_EMPTY:       {syscall.ENOTEMPTY, codes.FailedPrecondition, http.StatusForbidden},
	Code_ACCESS_DENIED:   {syscall.EACCES, codes.PermissionDenied, http.StatusForbidden},
	Code_NOT_PERMITTED:   {syscall.EPERM, codes.PermissionDenied, http.StatusForbidden},
	Code_INVALID:         {syscall.EINVAL, codes.InvalidArgument, http.StatusBadRequest},
	Code_NAME_TOO_LONG:   {syscall.ENAMETOOLONG, codes.InvalidArgument, http.StatusBadRequest},
	Code_SYMLINK_LOOP:    {syscall.ELOOP, codes.FailedPrecondition, http.StatusForbidden},
	Code_TOO_MANY_LINKS:  {syscall.EMLINK, codes.ResourceExhausted, http.StatusForbidden},
	Code_FILE_TOO_LARGE:  {syscall.EFBIG, codes.OutOfRange, http.StatusForbidden},
	Code_NO_SPACE:        {syscall.ENOSPC, codes.ResourceExhausted, http.StatusInsufficientStorage},
	Code_QUOTA:           {syscall.EDQUOT, codes.ResourceExhausted, http.StatusForbidden},
	Code_READ_ONLY:       {syscall.EROFS, codes.FailedPrecondition, http.StatusForbidden},
	Code_STALE:           {syscall.ESTALE, codes.NotFound, http.StatusNotFound},
	Code_BUSY:            {syscall.EBUSY, codes.Aborted, http.StatusForbidden},
	Code_LOCKED:          {syscall.EAGAIN, codes.Aborted, http.StatusConflict},
	Code_NO_XATTR:        {syscall.ENODATA, codes.NotFound, http.StatusForbidden},
	Code_TOO_BIG:         {syscall.E2BIG, codes.InvalidArgument, http.StatusBadRequest},
	Code_UNSUPPORTED:     {syscall.EOPNOTSUPP, codes.Unimplemented, http.StatusBadRequest},
	Code_CROSS_DEVICE:    {syscall.EXDEV, codes.FailedPrecondition, http.StatusForbidden},
	Code_CORRUPT:         {syscall.EIO, codes.DataLoss, http.StatusInternalServerError},
	Code_NO_REPLICA:      {syscall.EIO, codes.NotFound, http.StatusInternalServerError},
	Code_NO_DATANODES:    {syscall.EIO, codes.Unavailable, http.StatusServiceUnavailable},
	Code_BAD_TOKEN:       {syscall.EACCES, codes.PermissionDenied, http.StatusForbidden},
	Code_SESSION_EXPIRED: {syscall.EIO, codes.Aborted, http.StatusInternalServerError},
	Code_UNAVAILABLE:     {syscall.EIO, codes.Unavailable, http.StatusServiceUnavailable},
	Code_NOT_LEADER:      {syscall.EIO, codes.Unavailable, http.StatusServiceUnavailable},
	Code_UNAUTHENTICATED: {syscall.EACCES, codes.Unauthenticated, http.StatusUnauthorized},
	Code_CONFLICT:        {syscall.EAGAIN, codes.Aborted, http.StatusConflict},
	Code_INTERRUPTED:     {syscall.EINTR, codes.Canceled, http.StatusServiceUnavailable},
	Code_BAD_DESCRIPTOR:  {syscall.EBADF, codes.FailedPrecondition, http.StatusBadRequest},
	Code_NO_DATA:         {syscall.ENXIO, codes.OutOfRange, http.StatusBadRequest},
}

// Errno returns what a system call fails with.
func (c Code) Errno() syscall.Errno { return meanings[c.known()].errno }

// HTTPStatus returns what an HTTP request fails with.
func (c Code) HTTPStatus() int { return meanings[c.known()].http }

// known makes a code of a newer version a plain failure.
func (c Code) known() Code {
	if _, ok := meanings[c]; ok {
		return c
	}
	return Code_IO
}

// Errorf returns an error of the given kind.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: strings.ToValidUTF8(fmt.Sprintf(format, args...), "?")}
}

// Because sets the reason of a new error, and returns the error.
func (e *Error) Because(reason Error_Reason) *Error {
	e.Reason = reason
	return e
}

func (e *Error) Error() string {
	if e.GetMessage() == "" {
		return e.GetCode().Errno().Error()
	}
	return e.Message
}

// Unwrap lets errors.Is match the errno, and so fs.ErrNotExist and its kin.
func (e *Error) Unwrap() error { return e.GetCode().Errno() }

// Err returns e as an error, and a true nil for a nil e.
func (e *Error) Err() error {
	if e == nil {
		return nil
	}
	return e
}

// GRPCStatus lets a gRPC handler return an Error. AsError recovers it.
func (e *Error) GRPCStatus() *status.Status {
	plain := status.New(meanings[e.Code.known()].grpc, e.Error())
	if detailed, err := plain.WithDetails(e); err == nil {
		return detailed
	}
	return plain
}

// CodeOf returns the kind of any error: OK for nil, and IO for a foreign one.
func CodeOf(err error) Code { return AsError(err).GetCode() }

// IsNoLeader says whether a call failed only because the namenode is down or does not lead, so that a later try may succeed.
func IsNoLeader(err error) bool {
	code := CodeOf(err)
	return code == Code_UNAVAILABLE || code == Code_NOT_LEADER
}

// AsError returns any error as an Error, and nil for nil.
func AsError(err error) *Error {
	if err == nil {
		return nil
	}
	if own, ok := errors.AsType[*Error](err); ok {
		return own
	}
	if remote, ok := status.FromError(err); ok {
		return fromStatus(remote)
	}
	switch {
	case errors.Is(err, context.Canceled):
		return Errorf(Code_INTERRUPTED, "%v", err)
	case errors.Is(err, fs.ErrClosed):
		return Errorf(Code_BAD_DESCRIPTOR, "%v", err)
	}
	return Errorf(Code_IO, "%v", err)
}

func fromStatus(remote *status.Status) *Error {
	for _, detail := range remote.Details() {
		if own, ok := detail.(*Error); ok {
			return own
		}
	}
	switch remote.Code() {
	case codes.Unavailable:
		return Errorf(Code_UNAVAILABLE, "%s", remote.Message())
	case codes.Canceled:
		return Errorf(Code_INTERRUPTED, "%s", remote.Message())
	case codes.ResourceExhausted:
		return Errorf(Code_TOO_BIG, "%s", remote.Message())
	case codes.Unimplemented:
		return Errorf(Code_UNSUPPORTED, "%s: the server is older than this program", remote.Message())
	}
	return Errorf(Code_IO, "%s", remote.Message())
}
