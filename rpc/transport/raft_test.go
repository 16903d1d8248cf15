package transport

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"sync"
	"testing"

	"dfs/rpc"
)

// plainKeys secure nothing, and take every caller for a namenode.
type plainKeys struct{}

func (plainKeys) Client(_ context.Context, conn net.Conn, _ rpc.Role) (net.Conn, error) {
	return conn, nil
}

func (plainKeys) Server(_ context.Context, conn net.Conn) (net.Conn, rpc.Identity, error) {
	return conn, rpc.Identity{Role: rpc.RoleNamenode, Credential: "test"}, nil
}

// senderTo returns a sender, over a socket or an address, to a server that calls serve.
func senderTo(t *testing.T, socket, address string, serve func(recv func() (*rpc.RaftFrame, error)) error) *RaftSender {
	listeners, endpoint, err := Listen(socket, address)
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	server := NewServer(plainKeys{}, Takers{Raft: func(receiver *RaftReceiver) { serving.Go(func() { receiver.Serve(t.Context(), serve) }) }})
	serving.Go(func() { _ = server.Serve(listeners[0]) })
	t.Cleanup(serving.Wait)
	t.Cleanup(server.Stop)
	sender, err := DialRaft(t.Context(), plainKeys{}, endpoint)
	if err != nil {
		t.Fatal(err)
	}
	return sender
}

func TestFramesThatWaitedAreReadAsOne(t *testing.T) {
	const frames = 20
	sent, got := make(chan struct{}), make(chan *rpc.RaftFrame, 1)
	sender := senderTo(t, rand.Text(), "", func(recv func() (*rpc.RaftFrame, error)) error {
		<-sent
		frame, _ := recv()
		got <- frame
		_, err := recv()
		return err
	})
	for i := range byte(frames) {
		if !sender.Offer(&rpc.RaftFrame{Messages: [][]byte{{i}}}) {
			t.Errorf("frame %d was not taken", i)
		}
	}
	close(sent)
	if _, err := sender.CloseAndRecv(); err != nil {
		t.Error(err)
	}
	messages := (<-got).GetMessages()
	if len(messages) != frames {
		t.Fatalf("one read brought %d of %d messages", len(messages), frames)
	}
	for i, message := range messages {
		if int(message[0]) != i {
			t.Errorf("message %d came in place of %d", message[0], i)
		}
	}
}

func TestARaftStreamThatWasHungUpTakesNoFrame(t *testing.T) {
	sender := senderTo(t, "", "127.0.0.1:0", func(func() (*rpc.RaftFrame, error)) error { return rpc.Errorf(rpc.Code_BUSY, "no") })
	<-sender.ended
	if sender.Offer(new(rpc.RaftFrame)) || !errors.Is(sender.Send(new(rpc.RaftFrame)), io.EOF) {
		t.Error("a frame was taken, and so would not be sent again")
	}
	if _, err := sender.CloseAndRecv(); rpc.CodeOf(err) != rpc.Code_BUSY {
		t.Errorf("the reason is %v", err)
	}
}
