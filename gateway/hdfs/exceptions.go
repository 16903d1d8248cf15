package hdfs

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"dfs/gateway/hadoop"
	"dfs/gateway/hdfs/wire"
	"dfs/rpc"
)

const (
	notAuthorized = "org.apache.hadoop.security.authorize.AuthorizationException"
	leaseExpired  = "org.apache.hadoop.hdfs.server.namenode.LeaseExpiredException"
)

// exception is what a Hadoop client throws.
type exception struct {
	class, message string
	detail         wire.ReplyHeader_Detail
}

func (e *exception) Error() string { return e.message }

func (e *exception) shortClass() string { return e.class[strings.LastIndex(e.class, ".")+1:] }

// errLeaseLost says that a program may no longer write a file that it had opened.
func errLeaseLost(why string) error {
	return rpc.Errorf(rpc.Code_BAD_DESCRIPTOR, "the client no longer has the lease: %s", why).Because(rpc.Error_LEASE_RECOVERED)
}

// explain returns the exception for the failure of a call.
func (c *call) explain(err error) *exception {
	if thrown, ok := errors.AsType[*exception](err); ok {
		return thrown
	}
	cause, subject := rpc.AsError(err), c.subject
	if both, ok := errors.AsType[*os.LinkError](err); ok {
		subject = both.Old + " to " + both.New
	}
	thrown := &exception{class: hadoop.Exception(cause.Code), message: cause.Error(), detail: wire.ReplyHeader_APPLICATION}
	if cause.Reason == rpc.Error_LEASE_RECOVERED {
		thrown.class = leaseExpired
	}
	if subject != "" {
		thrown.message = hadoop.Message(cause.Code, cause, fmt.Sprintf("%.4096s", subject))
	}
	return thrown
}

// asMissing makes a path that leads through a file a missing one, as HDFS does for calls that make nothing.
func asMissing(err error) error {
	if rpc.CodeOf(err) == rpc.Code_NOT_DIRECTORY {
		return rpc.Errorf(rpc.Code_NOT_FOUND, "%v", rpc.AsError(err))
	}
	return err
}

// asNotAFile is asMissing for calls that need a regular file.
func asNotAFile(err error) error {
	if rpc.CodeOf(err) == rpc.Code_IS_DIRECTORY {
		return rpc.Errorf(rpc.Code_NOT_FOUND, "Path is not a file") // clients look for these words
	}
	return asMissing(err)
}

func isMissing(err error) bool {
	return hadoop.Exception(rpc.CodeOf(asMissing(err))) == hadoop.FileNotFound
}
