package web

import (
	"errors"
	"io"
	"net/http"
	"time"

	"dfs/rpc"
)

// stallTimeout ends a transfer that makes no progress. It is long, as Hadoop's
// tasks keep streams open while they compute, and TCP's keepalive finds dead peers.
const stallTimeout = time.Hour

// ExtendDeadline gives a reply another stallTimeout. Call it before each write of a long reply.
func ExtendDeadline(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(stallTimeout)) // the write will fail too
}

// withDeadlines bounds how long a peer can hold a connection. A body that no
// handler reads, such as that of a request without a token, gets only headerTimeout.
func withDeadlines(w http.ResponseWriter, r *http.Request) *http.Request {
	ExtendDeadline(w)
	if r.ContentLength == 0 {
		return r
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(headerTimeout))
	copied := *r // net/http looks at the original's body to see whether it must send 100 Continue
	copied.Body = &body{ReadCloser: r.Body, reply: w}
	return &copied
}

// body is a request's body that may take as long as it makes progress.
type body struct {
	io.ReadCloser
	reply http.ResponseWriter
	ended bool
}

func (b *body) Read(p []byte) (int, error) {
	if b.ended { // a deadline would now end the request's context
		return 0, io.EOF
	}
	ExtendDeadline(b.reply)
	_ = http.NewResponseController(b.reply).SetReadDeadline(time.Now().Add(stallTimeout))
	n, err := b.ReadCloser.Read(p)
	b.ended = errors.Is(err, io.EOF)
	if err != nil && !b.ended {
		return n, rpc.Errorf(rpc.Code_INVALID, "the request's body broke off: %v", err)
	}
	return n, err
}
