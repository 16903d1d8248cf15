// Package hdfs tests the hdfs gateway with a small client of its own. contrib/interop has Hadoop's clients.
package hdfs

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"dfs/gateway/hdfs/wire"
	"dfs/internal/random"
	"dfs/internal/require"
	"dfs/test/cluster"
)

// socket is a connection to a gateway.
type socket struct {
	*net.TCPConn
	t  *testing.T
	in *bufio.Reader
}

// dial connects with a socket that belongs to a user.
func dial(t *testing.T, address string, uid int) socket {
	t.Helper()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	require.OK(t, unix.Setfsuid(uid))
	conn, err := net.Dial("tcp", address)
	require.OK(t, cmp.Or(unix.Setfsuid(0), err))
	t.Cleanup(func() { conn.Close() })
	require.OK(t, conn.SetDeadline(time.Now().Add(cluster.Patience)))
	return socket{conn.(*net.TCPConn), t, bufio.NewReader(conn)}
}

func (s socket) send(data []byte, err error) {
	s.t.Helper()
	require.OK(s.t, err)
	_, err = s.Write(data)
	require.OK(s.t, err)
}

// program is a Hadoop client.
type program struct {
	socket
	address string
	uid     int
	name    string
	retries int32
}

func greeting(effective, real string) ([]byte, error) {
	users := &wire.Greeting_Users{Effective: &effective, Real: &real}
	return wire.AppendFrame([]byte("hrpc\x09\x00\x00"), &wire.CallHeader{Call: new(int32(wire.GreetingCall))}, &wire.Greeting{Users: users})
}

// connect returns a program of a user's, which claims a name.
func connect(t *testing.T, address string, uid int, claims string) *program {
	p := &program{socket: dial(t, address, uid), address: address, uid: uid, name: fmt.Sprint("client", random.ID())}
	p.send(greeting(claims, ""))
	return p
}

func (p *program) frame(method string, request proto.Message) ([]byte, error) {
	return wire.AppendFrame(nil, &wire.CallHeader{Call: new(int32(1)), Client: []byte(p.name), Retries: &p.retries},
		&wire.Method{Name: &method, Protocol: new("org.apache.hadoop.hdfs.protocol.ClientProtocol")}, request)
}

// receive returns the class and the message of an exception as an error.
func (s socket) receive(reply proto.Message) error {
	s.t.Helper()
	length, err := wire.ReadFrameLength(s.in)
	require.OK(s.t, err)
	header, frame := new(wire.ReplyHeader), make(wire.Frame, length)
	_, err = io.ReadFull(s.in, frame)
	require.OK(s.t, cmp.Or(err, frame.Take(header)))
	if header.GetOutcome() != wire.ReplyHeader_SUCCESS {
		return errors.New(header.GetException() + ": " + header.GetMessage())
	}
	require.OK(s.t, frame.Take(reply))
	return nil
}

func (p *program) try(method string, request proto.Message) error {
	p.t.Helper()
	p.send(p.frame(method, request))
	return p.receive(new(wire.Empty))
}

func call[Reply proto.Message](p *program, method string, request proto.Message, reply Reply) Reply {
	p.t.Helper()
	p.send(p.frame(method, request))
	if err := p.receive(reply); err != nil {
		p.t.Fatalf("%s %v: %v", method, request, err)
	}
	return reply
}

func (p *program) do(method string, request proto.Message) {
	p.t.Helper()
	call(p, method, request, new(wire.Empty))
}

func (p *program) ask(method string, request proto.Message) bool {
	p.t.Helper()
	return call(p, method, request, new(wire.BoolReply)).GetResult()
}

func fails(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.300s, want %.300s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func at(path string) *wire.PathRequest { return &wire.PathRequest{Path: &path} }

func mode(bits uint32) *wire.Permission { return &wire.Permission{Mode: &bits} }

func (p *program) status(path string) *wire.FileStatus {
	p.t.Helper()
	return call(p, "getFileInfo", at(path), new(wire.StatusReply)).Status
}

func (p *program) locate(path string) []*wire.LocatedBlock {
	p.t.Helper()
	return call(p, "getBlockLocations", &wire.LocateRequest{Path: &path, Length: new(uint64(1 << 62))}, new(wire.LocateReply)).Blocks.Blocks
}

// transfer starts a transfer on a new connection.
func (p *program) transfer(op wire.Op, request proto.Message) (socket, *wire.TransferReply, error) {
	p.t.Helper()
	s, reply := dial(p.t, p.address, p.uid), new(wire.TransferReply)
	s.send(wire.AppendMessage([]byte{0, wire.TransferVersion, byte(op)}, request))
	require.OK(p.t, wire.ReadMessage(s.in, reply))
	if reply.GetStatus() != wire.Status_OK {
		return s, reply, errors.New(reply.GetMessage())
	}
	return s, reply, nil
}

func headerOf(block *wire.LocatedBlock) *wire.ClientHeader {
	return &wire.ClientHeader{Base: &wire.BlockHeader{Block: block.Block, Token: block.Token}}
}

func (p *program) readBlock(block *wire.LocatedBlock, offset, length uint64) (string, error) {
	p.t.Helper()
	s, reply, err := p.transfer(wire.OpRead, &wire.ReadBlock{Header: headerOf(block), Offset: &offset, Length: &length})
	if err != nil {
		return "", err
	}
	defer s.Close()
	packets, err := wire.NewPacketReader(s.in, reply.Read.Checksums)
	require.OK(p.t, err)
	var text []byte
	for {
		header, err := packets.Next()
		require.OK(p.t, err)
		for end := len(text) + int(header.GetLength()); len(text) < end; {
			data, err := packets.Data()
			require.OK(p.t, err)
			text = append(text, data...)
		}
		if header.GetLast() {
			return string(text), nil
		}
	}
}

func (p *program) read(path string) (text string) {
	p.t.Helper()
	for _, block := range p.locate(path) {
		part, err := p.readBlock(block, 0, block.Block.GetLength())
		require.OK(p.t, err)
		text += part
	}
	return text
}

// output is a file that a program is writing.
type output struct {
	*program
	path   string
	id     *uint64
	block  *wire.LocatedBlock // its length is what has been acknowledged
	stream socket
	number int64
}

func (p *program) creation(path string, flags uint32) *wire.CreateRequest {
	return &wire.CreateRequest{Path: &path, Writer: &p.name, Masked: mode(0o644), Flags: &flags, Parents: new(true), BlockSize: new(int64(1 << 20))}
}

func (p *program) create(path string) *output {
	p.t.Helper()
	return &output{program: p, path: path, id: call(p, "create", p.creation(path, 3), new(wire.StatusReply)).Status.Id}
}

func (p *program) append(path string) *output {
	p.t.Helper()
	return &output{program: p, path: path, id: call(p, "append", &wire.AppendRequest{Path: &path, Writer: &p.name}, new(wire.AppendReply)).Status.Id}
}

func (o *output) addBlock() *output {
	o.t.Helper()
	o.block = call(o.program, "addBlock", &wire.AddBlockRequest{Path: &o.path, Writer: &o.name, File: o.id, Previous: o.block.GetBlock()}, new(wire.BlockReply)).Block
	require.OK(o.t, o.openStream())
	return o
}

func (o *output) openStream() (err error) {
	checksums := &wire.Checksums{Type: wire.ChecksumType_CRC32C.Enum(), Chunk: new(uint32(512))}
	o.stream, _, err = o.transfer(wire.OpWrite, &wire.WriteBlock{Header: headerOf(o.block), Acknowledged: o.block.Block.Length, Checksums: checksums})
	return err
}

// resume does what Java does after its transfer has failed.
func (o *output) resume() error {
	if err := o.try("updateBlockForPipeline", &wire.RenewBlockRequest{Block: o.block.Block, Writer: &o.name}); err != nil {
		return err
	}
	return o.openStream()
}

func (o *output) packet(offset int, text string) ([]byte, error) {
	o.number++
	start, err := wire.AppendPacketStart(nil, &wire.PacketHeader{Offset: new(int64(offset)), Number: new(o.number), Last: new(false)}, 512, []byte(text))
	return append(start, text...), err
}

func (o *output) ack() wire.Status {
	o.t.Helper()
	ack := new(wire.Ack)
	for ack.Number == nil || ack.GetNumber() == wire.Heartbeat {
		require.OK(o.t, wire.ReadMessage(o.stream.in, ack))
	}
	return ack.Statuses[0]
}

// tryFlush sends text at an offset in the block, and waits for its ack.
func (o *output) tryFlush(offset int, text string) wire.Status {
	o.t.Helper()
	o.stream.send(o.packet(offset, text))
	status := o.ack()
	if status == wire.Status_OK {
		o.block.Block.Length = new(uint64(offset + len(text)))
	}
	return status
}

func (o *output) flush(offset int, text string) *output {
	o.t.Helper()
	equal(o.t, "the ack", o.tryFlush(offset, text), wire.Status_OK)
	return o
}

func (o *output) complete() error {
	return o.try("complete", &wire.CompleteRequest{Path: &o.path, Writer: &o.name, File: o.id, Last: o.block.GetBlock()})
}

func (p *program) write(path, text string) {
	p.t.Helper()
	require.OK(p.t, p.create(path).addBlock().flush(0, text).complete())
}
