package rpc

import (
	"bufio"
	"bytes"
	"net"
	"testing"

	"google.golang.org/protobuf/proto"
)

// recorder is a connection that keeps what is sent on it.
type recorder struct {
	net.Conn
	sent bytes.Buffer
}

func (r *recorder) Write(p []byte) (int, error) { return r.sent.Write(p) }

func FuzzSessionStream(f *testing.F) {
	f.Add([]byte{2, 0, 0, 0, 0x18, 7, 0, 0, 0, 0})
	f.Add([]byte{0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, wire []byte) {
		in := stream{in: bufio.NewReader(bytes.NewReader(wire))}
		for first := new(Requests); in.receive(first) == nil; first = new(Requests) {
			conn := new(recorder)
			echo, second := stream{conn: conn, in: bufio.NewReader(&conn.sent)}, new(Requests)
			if echo.send(first) != nil || echo.receive(second) != nil || !proto.Equal(first, second) {
				t.Fatalf("%v came back as %v", first, second)
			}
		}
	})
}
