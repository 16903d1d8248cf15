package datanodes

import (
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

// Write starts an exchange that appends to a block, given the packet that will be
// sent first. It is aborted when ctx ends.
func (s *Set) Write(ctx context.Context, grant *rpc.Grant, chain []*rpc.Datanode, first *rpc.Packet) (Exchange, error) {
	s.meter.Requests.Add(1)
	if err := s.checkChain(grant, chain); err != nil {
		return nil, err
	}
	if first.Last && len(first.Data) <= rpc.MaxSmallWrite {
		return s.startSmallWrite(ctx, grant, chain, first.Offset)
	}
	stream, err := s.openStream(ctx, grant, chain, first.Offset)
	if err != nil {
		return nil, err
	}
	return stream, nil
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
