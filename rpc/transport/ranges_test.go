package transport

import (
	"bytes"
	"slices"
	"testing"

	"dfs/internal/require"
	"dfs/rpc"
)

func packetOf(offset uint64, data string, last bool) *rpc.Packet {
	return &rpc.Packet{Offset: offset, Data: []byte(data), Sums: rpc.AppendSums(nil, offset, []byte(data)), Last: last}
}

func TestARangeThatFailsLeavesTheNextReadable(t *testing.T) {
	conn, _ := onTape(nil)
	damaged := packetOf(0, "ab", false)
	damaged.Data[0]++
	conn.QueuePacket(damaged)
	conn.QueuePacket(packetOf(2, "cd", true))
	conn.QueuePacket(packetOf(0, "ab", false))
	require.OK(t, conn.QueueAck(&rpc.BlockAck{Error: &rpc.Error{Code: rpc.Code_NO_REPLICA}}))
	conn.QueuePacket(packetOf(0, "good", true))
	conn.QueuePacket(packetOf(1, "next", true))
	require.OK(t, conn.Flush())

	data := make([]byte, 4)
	for _, want := range []rpc.Code{rpc.Code_CORRUPT, rpc.Code_NO_REPLICA, rpc.Code_OK} {
		failure, err := conn.receiveRange(0, data)
		require.OK(t, err)
		require.Code(t, failure, want)
	}
	if string(data) != "good" {
		t.Fatalf("got %q", data)
	}
	_, err := conn.receiveRange(0, data)
	require.Code(t, err, rpc.Code_IO)
}

func FuzzARangeHoldsOnlyBytesThatWereSent(f *testing.F) {
	conn, recorded := onTape(nil)
	conn.QueuePacket(packetOf(4094, "ab", false))
	conn.QueuePacket(packetOf(4096, "cd", true))
	require.OK(f, conn.Flush())
	f.Add(recorded.Bytes(), uint32(4094), uint16(4))
	f.Add([]byte{rpc.Protocol, kindAck, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}, uint32(0), uint16(1))
	f.Fuzz(func(t *testing.T, sent []byte, offset uint32, length uint16) {
		conn, _ := onTape(slices.Clone(sent))
		data := bytes.Repeat([]byte{0xa5}, int(length))
		failure, err := conn.receiveRange(uint64(offset), data)
		if failure != nil || err != nil {
			return
		}
		for _, b := range data {
			var found bool
			if _, sent, found = bytes.Cut(sent, []byte{b}); !found {
				t.Fatalf("%x was not sent", data)
			}
		}
	})
}
