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

	"dfs/gateway/hadoop"
	"dfs/rpc"
	"dfs/web"
)

// replyBuffer is how much of a JSON reply is buffered. Until that is full, an error can replace the reply.
const replyBuffer = 16 << 10

// Write sends a part of the reply.
func (r *request) Write(p []byte) (int, error) {
	r.begun = true
	web.ExtendDeadline(r.writer)
	return r.writer.Write(p)
}

// declareJSON sets the Content-Type, except for Hadoop's client. That client needs none,
// and the build that Spark ships lacks the class that would parse one.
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
		r.out = bufio.NewWriterSize(r, replyBuffer)
	}
	return r.out
}

// reply answers with an object of one field, as nearly every operation does.
func reply[T any](r *request, name string, value T) error {
	return json.NewEncoder(r.json()).Encode(map[string]T{name: value})
}

// replyBoolean answers with the result of a call, unless the call failed.
func (r *request) replyBoolean(value bool, err error) error {
	if err != nil {
		return err
	}
	return reply(r, "boolean", value)
}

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

// literal returns a value as JSON. Encoding cannot fail for the types of this package.
func literal[T any](value T) string {
	encoded, _ := json.Marshal(value)
	return string(encoded)
}

type remoteException struct {
	Exception string `json:"exception"`
	Class     string `json:"javaClassName"`
	Message   string `json:"message"`
}

// fail answers with an error, or aborts the connection if the reply has begun.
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
	class = hadoop.Exception(code)
	switch {
	case code == rpc.Code_UNAUTHENTICATED && r.token != r.presented():
		// Hadoop's client hides the message of a 401, and shows only "Unauthorized".
		return http.StatusForbidden, "org.apache.hadoop.security.token.SecretManager$InvalidToken", cause.Error()
	case r.bearer == nil:
		message = cause.Error()
	default:
		message = hadoop.Message(code, cause, subject)
	}
	return code.HTTPStatus(), class, message
}
