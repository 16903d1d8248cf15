package rpc

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	// MaxBatch bounds the requests in one message of a session's stream.
	MaxBatch = 4096
	// MaxBatchParts bounds the messages and the list elements in it, at any depth. Each
	// takes about a hundred bytes once it is decoded, and can take two on the wire.
	MaxBatchParts = 1 << 18
	// MaxSessions bounds the sessions of one credential, so that it cannot take all of the cluster's.
	MaxSessions = 1 << 14

	// packedBytesPerPart counts a list of numbers, each of which takes at most 8 bytes once it is decoded.
	packedBytesPerPart = 8
)

// CheckBatch refuses an encoded Requests that is over the limits, without decoding it.
// It leaves a malformed one to the decoder.
func CheckBatch(encoded []byte) error {
	if len(encoded) <= 2*MaxBatch {
		return nil
	}
	var counter partCounter
	counter.count(encoded, (*Requests)(nil).ProtoReflect().Descriptor())
	if counter.isOver() {
		return Errorf(Code_TOO_BIG, "a message may hold %d requests, with %d parts in all", MaxBatch, MaxBatchParts)
	}
	return nil
}

type partCounter struct{ requests, parts int }

func (c *partCounter) isOver() bool { return c.requests > MaxBatch || c.parts > MaxBatchParts }

// count stops once a limit is passed. No message of a request holds its own type, so the depth is bounded.
func (c *partCounter) count(encoded []byte, message protoreflect.MessageDescriptor) {
	if message == (*Request)(nil).ProtoReflect().Descriptor() {
		c.requests++
	}
	for len(encoded) > 0 && !c.isOver() {
		number, kind, length := protowire.ConsumeField(encoded)
		if length < 0 {
			return
		}
		if field := message.Fields().ByNumber(number); field != nil {
			c.countField(encoded[:length], field, kind)
		}
		encoded = encoded[length:]
	}
}

func (c *partCounter) countField(encoded []byte, field protoreflect.FieldDescriptor, kind protowire.Type) {
	if field.Message() == nil && !field.IsList() {
		return
	}
	c.parts++
	if kind != protowire.BytesType {
		return
	}
	_, _, tagLength := protowire.ConsumeTag(encoded)
	value, _ := protowire.ConsumeBytes(encoded[tagLength:])
	if field.Message() != nil {
		c.count(value, field.Message())
	} else if field.IsPacked() {
		c.parts += len(value) / packedBytesPerPart
	}
}
