package webhdfs

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"dfs/rpc"
	"dfs/web"
)

// heldBack is how much of a reply is kept before any is sent.
const heldBack = 16 << 10

// Write sends a part of the reply.
func (r *request) Write(p []byte) (int, error) {
	r.begun = true
	web.Progress(r.writer)
	return r.writer.Write(p)
}

// declareJSON names no type to Hadoop's client, which does not need one: the build
// of it that Spark ships lacks a class for parsing any.
func (r *request) declareJSON() {
	if r.fromHadoop() {
		r.writer.Header()["Content-Type"] = nil
		return
	}
	r.writer.Header().Set("Content-Type", "application/json")
}

// json returns where to write a reply in JSON. A failure to send shows when it is flushed.
func (r *request) json() io.Writer {
	if r.out == nil {
		r.declareJSON()
		r.out = bufio.NewWriterSize(r, heldBack)
	}
	return r.out
}

// reply answers with an object of one field, as nearly every operation does.
func reply[T any](r *request, name string, value T) error {
	return json.NewEncoder(r.json()).Encode(map[string]T{name: value})
}

func (r *request) replyBoolean(value bool) error { return reply(r, "boolean", value) }

// replyList answers with an array of any length, inside the JSON of before and
// after. Produce calls add with each item, and stops if it fails.
func replyList[T any](r *request, before, after string, produce func(add func(T) error) error) error {
	out, separator := r.json(), ""
	encoder := json.NewEncoder(out)
	fmt.Fprint(out, before, "[")
	err := produce(func(item T) error {
		fmt.Fprint(out, separator)
		separator = ","
		return encoder.Encode(item)
	})
	fmt.Fprint(out, "]", after)
	return err
}

// literal returns the JSON of a value of this package, none of which can fail to have one.
func literal[T any](value T) string {
	encoded, _ := json.Marshal(value)
	return string(encoded)
}

const fileNotFound = "java.io.FileNotFoundException"

// javaClasses names what Hadoop's client should throw. The rest are IOExceptions.
var javaClasses = map[rpc.Code]string{
	rpc.Code_NOT_FOUND:       fileNotFound,
	rpc.Code_STALE:           fileNotFound,
	rpc.Code_EXISTS:          "org.apache.hadoop.fs.FileAlreadyExistsException",
	rpc.Code_NOT_DIRECTORY:   "org.apache.hadoop.fs.ParentNotDirectoryException",
	rpc.Code_NOT_EMPTY:       "org.apache.hadoop.fs.PathIsNotEmptyDirectoryException",
	rpc.Code_ACCESS_DENIED:   "org.apache.hadoop.security.AccessControlException",
	rpc.Code_NOT_PERMITTED:   "org.apache.hadoop.security.AccessControlException",
	rpc.Code_UNAUTHENTICATED: "java.lang.SecurityException",
	rpc.Code_INVALID:         "java.lang.IllegalArgumentException",
	rpc.Code_NAME_TOO_LONG:   "java.lang.IllegalArgumentException",
	rpc.Code_TOO_BIG:         "java.lang.IllegalArgumentException",
	rpc.Code_UNSUPPORTED:     "java.lang.UnsupportedOperationException",
	rpc.Code_QUOTA:           "org.apache.hadoop.hdfs.protocol.DSQuotaExceededException",
	rpc.Code_BUSY:            "org.apache.hadoop.hdfs.protocol.AlreadyBeingCreatedException",
	rpc.Code_NO_DATA:         "java.io.EOFException",
	rpc.Code_UNAVAILABLE:     "org.apache.hadoop.ipc.RetriableException",
	rpc.Code_NOT_LEADER:      "org.apache.hadoop.ipc.RetriableException",
}

type remoteException struct {
	Exception string `json:"exception"`
	Class     string `json:"javaClassName"`
	Message   string `json:"message"`
}

// fail answers with an error, or breaks off a reply that has begun.
func (r *request) fail(err error) {
	if r.begun {
		panic(http.ErrAbortHandler)
	}
	status, class, message := r.explain(err)
	header := r.writer.Header()
	header.Del("Content-Length")
	r.declareJSON()
	if status == http.StatusUnauthorized {
		header.Set("WWW-Authenticate", `Bearer realm="dfs"`)
	}
	r.writer.WriteHeader(status)
	exception := remoteException{class[strings.LastIndexAny(class, ".$")+1:], class, message}
	_ = json.NewEncoder(r).Encode(map[string]remoteException{"RemoteException": exception}) // the peer may have gone
}

func (r *request) explain(err error) (status int, class, message string) {
	cause, subject := rpc.AsError(err), r.path
	code := cause.Code
	if both, ok := errors.AsType[*os.LinkError](err); ok {
		subject = both.Old + " to " + both.New
	} else if code == rpc.Code_NOT_DIRECTORY && !slices.Contains([]string{"CREATE", "MKDIRS"}, r.op) {
		code = rpc.Code_NOT_FOUND // or FileSystem.exists would throw
	}
	class, known := javaClasses[code]
	switch {
	case code == rpc.Code_UNAUTHENTICATED && r.token != r.presented():
		// Of a 401, Hadoop's client shows only the word "Unauthorized".
		return http.StatusForbidden, "org.apache.hadoop.security.token.SecretManager$InvalidToken", cause.Error()
	case r.bearer == nil:
		message = cause.Error()
	case class == fileNotFound: // Python's hdfs looks for these words
		message = fmt.Sprintf("File does not exist: %s (%v)", subject, cause)
	default:
		message = fmt.Sprintf("%s: %v", subject, cause)
	}
	if !known {
		class = "java.io.IOException"
	}
	return code.HTTPStatus(), class, message
}
