package transport

import (
	"bytes"
	"io"
	"net"
	"os"
	"testing"

	"dfs/rpc"

	"google.golang.org/protobuf/proto"
)

// trickle is a connection that reads back what is sent on it, in pieces with pauses between.
type trickle struct {
	net.Conn
	sent   bytes.Buffer
	piece  int
	paused bool
}

func (c *trickle) Write(p []byte) (int, error) { return c.sent.Write(p) }

func (c *trickle) Read(p []byte) (int, error) {
	if c.paused = !c.paused; c.paused {
		return 0, os.ErrDeadlineExceeded
	}
	return io.LimitReader(&c.sent, int64(c.piece)).Read(p)
}

// drain returns the messages that a stream has, up to its first error.
func drain(s *stream) (all []*rpc.Requests) {
	for {
		message, err := receive[rpc.Requests](s)
		if err != nil {
			return all
		}
		if message != nil {
			all = append(all, message)
		}
	}
}

func FuzzStream(f *testing.F) {
	f.Add([]byte{2, 0, 0, 0, 0x18, 7, 0, 0, 0, 0}, uint16(0))
	f.Add([]byte{0xff, 0xff, 0xff, 0xff}, uint16(2))
	f.Fuzz(func(t *testing.T, wire []byte, piece uint16) {
		first := drain(&stream{conn: &trickle{sent: *bytes.NewBuffer(wire), piece: len(wire)}})
		echo := &stream{conn: &trickle{piece: 1 + int(piece)}}
		for _, message := range first {
			if err := echo.send(message); err != nil {
				t.Fatal(err)
			}
		}
		wantMessages(t, drain(echo), first)
	})
}

func TestAStreamTakesMessagesOfAnySizeInAnyPieces(t *testing.T) {
	for _, piece := range []int{1, 3, leastRead + 1, rpc.MaxMessage} {
		echo := &stream{conn: &trickle{piece: piece}}
		var sent []*rpc.Requests
		for _, size := range []int{0, 1, leastRead, keptBuffer + 1, 0, 5} {
			sent = append(sent, &rpc.Requests{Hello: &rpc.Hello{Name: string(bytes.Repeat([]byte{'a' + byte(len(sent))}, size))}}, &rpc.Requests{})
		}
		for _, message := range sent {
			if err := echo.send(message); err != nil {
				t.Fatal(err)
			}
		}
		wantMessages(t, drain(echo), sent)
	}
}

func wantMessages(t *testing.T, got, want []*rpc.Requests) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%d messages came back as %d", len(want), len(got))
	}
	for i := range want {
		if !proto.Equal(got[i], want[i]) {
			t.Fatalf("message %d came back changed", i)
		}
	}
}
