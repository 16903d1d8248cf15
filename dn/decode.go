package dn

import (
	"context"
	"os"
	"time"

	"dfs/internal/erasure"
	"dfs/rpc"
)

// Decoding some bytes of a block takes other bytes of it. A client whose token is exact may not
// see those, so it has a datanode decode for it.

// maxDecodeSources is room for every shard of the widest coding, twice.
const maxDecodeSources = 32

// decode serves a DECODE request. The coding is the token's: by lying about it, a client
// could get sums of bytes that the token does not cover.
func (c *connection) decode(ctx context.Context, request *rpc.BlockRequest, permit rpc.Permit) error {
	block, err := erasure.NewBlock(permit.Coding, permit.BlockLength)
	if err != nil {
		return err
	}
	task := &rpc.Task{Block: permit.Block, BlockLength: permit.BlockLength, Coding: permit.Coding}
	for _, holder := range request.Holders[:min(len(request.Holders), maxDecodeSources)] {
		task.Sources = append(task.Sources, &rpc.Source{Node: asTrustedPeer(holder.Node), Shard: holder.Shard})
	}
	from := newSources(c.node, task)
	from.timeout = min(max(time.Duration(request.PatienceMs)*time.Millisecond, time.Millisecond), taskTimeout)
	err = c.sendDecoded(ctx, block.NewReader(from.read), request.Offset, request.Offset+request.Length)
	if err != nil && len(from.corrupt) > int(permit.Coding.Parity) {
		return rpc.Errorf(rpc.Code_CORRUPT, "%v", err)
	}
	return err
}

// asTrustedPeer returns a datanode that a client has named, such that dialling it proves that it is one.
// It is sent a token for the whole block. Anyone can listen on a socket, so that must be this user's.
func asTrustedPeer(node *rpc.Datanode) *rpc.Datanode {
	endpoint := &rpc.Endpoint{Address: node.GetEndpoint().GetAddress()}
	if endpoint.Address == "" {
		endpoint.Socket, endpoint.Owner = node.GetEndpoint().GetSocket(), uint32(os.Geteuid())
	}
	return &rpc.Datanode{Name: node.GetName(), Endpoint: endpoint}
}

func (c *connection) sendDecoded(ctx context.Context, reader *erasure.Reader, offset, end uint64) error {
	// The buffer is not from the shared pool: the sources may need theirs to answer, and may be waiting here too.
	buffer := make([]byte, min(end-offset, erasure.Window))
	for {
		p := &rpc.Packet{Offset: offset, Data: buffer[:min(end-offset, uint64(len(buffer)))]}
		if err := readDecoded(ctx, reader, p); err != nil {
			return err
		}
		offset += uint64(len(p.Data))
		p.Sums, p.Last = rpc.AppendSums(nil, p.Offset, p.Data), offset == end
		_ = c.conn.SetWriteDeadline(time.Now().Add(packetTimeout))
		if err := c.conn.SendPacket(p); err != nil {
			_ = c.conn.Close() // the packet may be half sent, so the client would read an ack as its data
			return err
		}
		if p.Last {
			return nil
		}
	}
}

// decoders bounds the decodings under way for clients, each of which holds a window of every shard.
var decoders = make(chan struct{}, 16)

func readDecoded(ctx context.Context, reader *erasure.Reader, p *rpc.Packet) error {
	select {
	case decoders <- struct{}{}:
		defer func() { <-decoders }()
		return reader.Read(ctx, 0, p.Offset, p.Data)
	case <-ctx.Done():
		return ctx.Err()
	}
}
