package hdfs

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"dfs/gateway/hdfs/wire"
	"dfs/rpc"
)

// transfer is a request about a block, with the user whom it acts for.
type transfer struct {
	*connection
	ctx     context.Context // the client acts as the user in it
	account *account
	block   blockName
	ticket  wire.Ticket
}

// serveTransfer serves one request of the data transfer protocol. After an error the connection ends.
func (c *connection) serveTransfer(ctx context.Context) error {
	op, err := wire.ReadOp(c.in)
	if err != nil {
		return c.refuseTransfer(wire.Status_FAILED, err)
	}
	t := &transfer{connection: c, ctx: ctx}
	switch op {
	case wire.OpRead:
		return serveOp(t, func(r *wire.ReadBlock) *wire.BlockHeader { return r.Header.Base }, t.read)
	case wire.OpWrite:
		return serveOp(t, func(r *wire.WriteBlock) *wire.BlockHeader { return r.Header.Base }, t.write)
	case wire.OpSum:
		return serveOp(t, (*wire.SumBlock).GetBase, t.sum)
	case wire.OpTransfer: // from one of the gateway's names to another
		return serveOp(t, func(r *wire.TransferBlock) *wire.BlockHeader { return r.Header.Base }, func(*wire.TransferBlock) error {
			return t.accept(new(wire.TransferReply))
		})
	}
	return c.refuseTransfer(wire.Status_UNSUPPORTED, fmt.Errorf("dfs does not have operation %d of the data transfer protocol", op))
}

func serveOp[M any, Request request[M]](t *transfer, headerOf func(Request) *wire.BlockHeader, serve func(Request) error) error {
	request := Request(new(M))
	err := wire.ReadMessage(t.in, request)
	if err == nil {
		err = t.identify(headerOf(request))
	}
	if err != nil {
		return t.refuse(err)
	}
	return serve(request)
}

// identify finds the block, and the user.
func (t *transfer) identify(header *wire.BlockHeader) (err error) {
	if t.block, err = parseBlockName(header.Block); err != nil {
		return err
	}
	if err := proto.Unmarshal(header.Token.GetIdentifier(), &t.ticket); err != nil {
		return rpc.Errorf(rpc.Code_INVALID, "the block's token is not one of dfs")
	}
	if t.account, err = t.accounts.find(accountKey{t.owner, t.ticket.GetUser()}); err != nil {
		return err
	}
	t.ctx = t.account.context(t.ctx, t.ticket.GetProgram())
	return nil
}

func (t *transfer) accept(reply *wire.TransferReply) error {
	reply.Status = wire.Status_OK.Enum()
	return t.send(appendMessages, reply)
}

func (t *transfer) refuse(cause error) error { return t.refuseTransfer(wire.Status_FAILED, cause) }

// refuseTransfer tells the program why its connection ends, and returns the cause.
func (c *connection) refuseTransfer(status wire.Status, cause error) error {
	if !isOrdinaryEnd(cause) && c.send(appendMessages, &wire.TransferReply{Status: &status, Message: new(cause.Error())}) == nil {
		c.drain()
	}
	return cause
}

func (t *transfer) count(read, written int) {
	t.metrics.read.Add(uint64(read))
	t.metrics.written.Add(uint64(written))
	t.programs.countBytes(t.account, t.ticket.GetProgram(), read, written)
}
