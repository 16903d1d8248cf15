// Package wire has the messages and the framing of Hadoop's two protocols: RPC, and data transfer.
// It does not know what they mean. No function here allocates more than a fixed bound, whatever a peer sends.
package wire

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// An RPC connection starts with Magic, the version, a class of service and a way to authenticate.
// Frames follow in both directions. A frame is its length in four bytes, and then messages, each
// after its length as a varint. All fixed numbers are big-endian.
const (
	Magic      = "hrpc"
	RPCVersion = 9
	// MaxFrame is far above what any call needs. The largest is a concat of many files.
	MaxFrame = 1 << 20
)

// The numbers in the frames that are not calls.
const (
	NoCall       = -1 // a reply that refuses the whole connection
	GreetingCall = -3
	PingCall     = -4
	SASLCall     = -33
)

// ReadPreamble reads the start of an RPC connection.
func ReadPreamble(r io.Reader) error {
	var preamble [len(Magic) + 3]byte
	if _, err := io.ReadFull(r, preamble[:]); err != nil {
		return err
	}
	if string(preamble[:len(Magic)]) != Magic || preamble[len(Magic)] != RPCVersion {
		return fmt.Errorf("the connection starts with %q, and not as version %d of Hadoop's RPC", preamble, RPCVersion)
	}
	return nil
}

// ReadFrameLength reads the start of a frame. The caller reads the rest, once it has room for it.
func ReadFrameLength(r *bufio.Reader) (int, error) {
	start, err := r.Peek(4)
	if err != nil {
		return 0, err
	}
	length := binary.BigEndian.Uint32(start)
	if length > MaxFrame {
		return 0, fmt.Errorf("a frame of %d bytes is larger than the %d allowed", length, MaxFrame)
	}
	_, err = r.Discard(len(start))
	return int(length), err
}

// Frame is the messages of a frame that have not been taken yet.
type Frame []byte

// Take parses the next message.
func (f *Frame) Take(message proto.Message) error {
	data, n := protowire.ConsumeBytes(*f)
	if n < 0 {
		return fmt.Errorf("a frame lacks a message: %w", protowire.ParseError(n))
	}
	*f = (*f)[n:]
	return parse(data, message)
}

func parse(data []byte, message proto.Message) error {
	return proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, message)
}

// AppendFrame appends a frame that holds some messages. It fails if one lacks a required field.
func AppendFrame(out []byte, messages ...proto.Message) (_ []byte, err error) {
	start := len(out)
	out = append(out, 0, 0, 0, 0)
	for _, message := range messages {
		if out, err = AppendMessage(out, message); err != nil {
			return nil, err
		}
	}
	binary.BigEndian.PutUint32(out[start:], uint32(len(out)-start-4))
	return out, nil
}

// AppendMessage appends a message, after its length as a varint.
func AppendMessage(out []byte, message proto.Message) ([]byte, error) {
	out = protowire.AppendVarint(out, uint64(proto.Size(message)))
	return proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(out, message)
}
