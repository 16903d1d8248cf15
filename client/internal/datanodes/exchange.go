package datanodes

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"dfs/rpc"
)

// Exchange is a write to the nodes of a chain. Its methods are those of Stream.
type Exchange interface {
	Send(packet *rpc.Packet) error
	Await(length uint64, last bool) (holders []string, err error)
	Diagnose(err error) error
	Abort()
}

// maxFanOut is the most that a writer sends to each node itself. A chain spares
// its network, but passing on so little takes longer than sending it again.
const maxFanOut = 64 << 10

// Write starts an exchange that appends to a block, given the packet that will be
// sent first. It is aborted when ctx ends.
func (s *Set) Write(ctx context.Context, grant *rpc.Grant, chain []*rpc.Datanode, first *rpc.Packet) (Exchange, error) {
	s.meter.Requests.Add(1)
	if err := s.checkChain(grant, chain); err != nil {
		return nil, err
	}
	if !first.Last || len(first.Data) > maxFanOut {
		stream, err := s.openStream(ctx, grant, chain, first.Offset)
		if err != nil {
			return nil, err
		}
		return stream, nil
	}
	f := &fanOut{set: s}
	for i := range chain {
		stream, err := s.openStream(ctx, grant, chain[i:i+1], first.Offset)
		if err != nil {
			f.Abort()
			return nil, err
		}
		f.streams = append(f.streams, stream)
	}
	return f, nil
}

var errTimedOut = errors.New("it has just timed out on another block")

// checkChain fails a chain that has a node which has timed out since the chain was
// chosen, unless the node is needed. Otherwise each open file would wait for the same timeout.
func (s *Set) checkChain(grant *rpc.Grant, chain []*rpc.Datanode) error {
	for _, node := range chain {
		if s.timeout.timedOutWithin(node.Name, suspectTime) && !slices.Contains(s.Chain(grant), node) {
			return &Fault{node.Name, errTimedOut}
		}
	}
	return nil
}

// fanOut is an exchange of one packet, with a stream to each node.
type fanOut struct {
	set     *Set
	streams []*Stream
	failed  *Stream // the one whose Send failed
}

func (f *fanOut) Send(packet *rpc.Packet) error {
	f.set.meter.Written.Add(uint64(len(packet.Data)))
	for _, stream := range f.streams {
		if err := stream.send(packet); err != nil {
			f.failed = stream
			return err
		}
	}
	return nil
}

func (f *fanOut) Await(length uint64, last bool) (holders []string, fault error) {
	for _, stream := range f.streams {
		synced, err := stream.Await(length, last)
		holders, fault = append(holders, synced...), cmp.Or(fault, err)
	}
	return holders, fault
}

func (f *fanOut) Diagnose(err error) error {
	defer f.Abort()
	return f.failed.Diagnose(err)
}

func (f *fanOut) Abort() {
	for _, stream := range f.streams {
		stream.Abort()
	}
}
