package transport

import (
	"bytes"
	"net"
	"testing"

	"dfs/rpc"

	"google.golang.org/protobuf/proto"
)

// tape is a connection that reads back what was written to it.
type tape struct {
	net.Conn
	contents *bytes.Buffer
}

func (t tape) Read(p []byte) (int, error)  { return t.contents.Read(p) }
func (t tape) Write(p []byte) (int, error) { return t.contents.Write(p) }

func onTape(contents []byte) (*BlockConn, *bytes.Buffer) {
	recorded := bytes.NewBuffer(contents)
	return NewBlockConn(tape{contents: recorded}), recorded
}

func FuzzFramesComeBackAsSent(f *testing.F) {
	f.Add(uint32(0), []byte{}, false, true)
	f.Add(uint32(4095), bytes.Repeat([]byte("data"), 5000), true, false)
	f.Fuzz(func(t *testing.T, offset uint32, data []byte, sync, last bool) {
		conn, _ := onTape(nil)
		data = data[:min(len(data), rpc.MaxPacket)]
		request, ack := &rpc.BlockRequest{Offset: uint64(offset), Token: data[:min(len(data), 100)]}, &rpc.BlockAck{Length: uint64(offset), Synced: 1}
		sent := rpc.Packet{Offset: uint64(offset), Data: data, Sums: rpc.AppendSums(nil, uint64(offset), data), Sync: sync, Last: last}
		if conn.QueueRequest(request) != nil || conn.SendPacket(&sent) != nil || conn.SendAck(ack) != nil {
			t.Fatal("cannot send")
		}
		if got, err := conn.ReceiveRequest(); err != nil || !proto.Equal(got, request) {
			t.Fatalf("got %v, %v", got, err)
		}
		got, err := conn.ReceivePacket(make([]byte, len(data)))
		if err != nil || got.Verify() != nil || got.Offset != sent.Offset || !bytes.Equal(got.Data, data) || got.Sync != sync || got.Last != last {
			t.Fatalf("got another packet: %v", err)
		}
		if len(data) > 0 {
			if got.Data[int(offset)%len(data)]++; rpc.CodeOf(got.Verify()) != rpc.Code_CORRUPT {
				t.Fatal("a changed byte passed")
			}
		}
		if got, err := conn.ReceiveAck(); err != nil || !proto.Equal(got, ack) {
			t.Fatalf("got %v, %v", got, err)
		}
	})
}

func FuzzAnyBytesAreReceivedInBoundedMemory(f *testing.F) {
	conn, recorded := onTape(nil)
	_ = conn.QueueRequest(&rpc.BlockRequest{Block: 1, Chain: []*rpc.Datanode{{Name: "next"}}})
	_ = conn.SendPacket(&rpc.Packet{Data: []byte("data"), Sums: rpc.AppendSums(nil, 0, []byte("data"))})
	_ = conn.SendAck(&rpc.BlockAck{Error: rpc.Errorf(rpc.Code_IO, "failed")})
	f.Add(recorded.Bytes())
	for kind := range byte(4) {
		f.Add([]byte{rpc.Protocol, kind, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 0xff, 0x7f})
	}
	buffer := make([]byte, 2*rpc.ChunkSize)
	f.Fuzz(func(t *testing.T, contents []byte) {
		for first := range 3 {
			conn, _ := onTape(contents)
			var err error
			for kind := first; err == nil; kind++ {
				var p rpc.Packet
				switch kind % 3 {
				case 0:
					_, err = conn.ReceiveRequest()
				case 1:
					p, err = conn.ReceivePacket(buffer)
				case 2:
					_, err = conn.ReceiveAck()
				}
				if err == nil && p.Verify() == nil && !bytes.Equal(p.Sums, rpc.AppendSums(nil, p.Offset, p.Data)) {
					t.Fatal("wrong checksums passed")
				}
			}
			if cap(conn.received) > 2*MaxRequest {
				t.Fatalf("%d bytes took %d of memory", len(contents), cap(conn.received))
			}
		}
	})
}

func TestAnotherProtocolIsRefused(t *testing.T) {
	conn, _ := onTape([]byte{rpc.Protocol + 1, kindRequest, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0})
	if _, err := conn.ReceiveRequest(); rpc.CodeOf(err) != rpc.Code_UNSUPPORTED {
		t.Fatal(err)
	}
}
