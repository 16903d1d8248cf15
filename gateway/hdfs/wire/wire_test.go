package wire

import (
	"bufio"
	"bytes"
	"testing"

	"google.golang.org/protobuf/proto"

	"dfs/internal/require"
)

func reader(data []byte) *bufio.Reader { return bufio.NewReader(bytes.NewReader(data)) }

func FuzzFrames(f *testing.F) {
	frame, err := AppendFrame(nil, &CallHeader{Call: new(int32(7))}, &Method{Name: new("getFileInfo")}, &PathRequest{Path: new("/")})
	require.OK(f, err)
	for _, seed := range [][]byte{frame, frame[:9], {0xff, 0xff, 0xff, 0xff}, {0, 0, 0, 2, 0x80, 0x80}} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		length, err := ReadFrameLength(reader(data))
		if err != nil {
			return
		}
		if length < 0 || length > MaxFrame {
			t.Fatalf("a frame of %d bytes is accepted", length)
		}
		rest := Frame(data[4:min(len(data), 4+length)])
		for _, message := range []proto.Message{new(CallHeader), new(Method), new(PathRequest)} {
			if before := len(rest); rest.Take(message) == nil && len(rest) >= before {
				t.Fatal("a message takes no bytes")
			}
		}
	})
}

// readAll returns the data of the packets at the start of some bytes.
func readAll(t *testing.T, packets []byte, chunk uint32) (data []byte, err error) {
	p, err := NewPacketReader(reader(packets), &Checksums{Type: ChecksumType_CRC32C.Enum(), Chunk: &chunk})
	for err == nil {
		var header *PacketHeader
		header, err = p.Next()
		for end := len(data) + int(header.GetLength()); err == nil && len(data) < end; {
			var piece []byte
			piece, err = p.Data()
			data = append(data, piece...)
		}
		if cap(p.piece) > 2*pieceSize || cap(p.sumsBuffer) > 2*maxSums {
			t.Fatalf("the reader holds %d bytes of data and %d of checksums", cap(p.piece), cap(p.sumsBuffer))
		}
	}
	return data, err
}

func FuzzPackets(f *testing.F) {
	f.Add([]byte("some text"), uint32(4), uint16(3))
	f.Add(make([]byte, 3*pieceSize+1), uint32(500), uint16(777))
	f.Add([]byte("\x7f\xff\xff\xff\x00\x19\x09aaaaaaaa\x11aaaaaaaa\x18\x00\x25\xff\xff\xff\x7f"), uint32(1), uint16(0))
	f.Fuzz(func(t *testing.T, data []byte, chunk uint32, cut uint16) {
		_, _ = readAll(t, data, chunk) // as packets, they may mean anything
		if chunk = chunk%4096 + 1; len(data) == 0 || len(data)/int(chunk) >= maxSums/sumSize {
			return
		}
		at := int(cut) % len(data)
		packet, err := AppendPacketStart(nil, &PacketHeader{Offset: new(int64(0)), Number: new(int64(0)), Last: new(false)}, int(chunk), data[:at], data[at:])
		require.OK(t, err)
		packet = append(packet, data...)
		if got, err := readAll(t, packet, chunk); !bytes.Equal(got, data) {
			t.Fatalf("%d of %d bytes come back: %v", len(got), len(data), err)
		}
		packet[len(packet)-1-at]++
		if got, _ := readAll(t, packet, chunk); len(got) == len(data) {
			t.Fatal("a damaged packet is accepted")
		}
	})
}
