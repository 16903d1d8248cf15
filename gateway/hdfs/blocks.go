package hdfs

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"dfs/gateway/hdfs/wire"
	"dfs/rpc"
)

// smallAnswer is how many blocks callMemory covers.
const smallAnswer = 64

// blockName says where a block starts in which file. Clients get it as the name of the block's pool.
type blockName struct {
	file     fileID
	snapshot uint32
	start    uint64
}

func (n blockName) block(length uint64) *wire.Block {
	pool := fmt.Sprintf("dfs-%d-%d-%d", n.file, n.snapshot, n.start)
	id := fnv.New64a()
	_, _ = id.Write([]byte(pool)) // it cannot fail
	// Java takes a negative id for that of a striped block.
	return &wire.Block{Pool: &pool, Id: new(id.Sum64() & math.MaxInt64), Stamp: new(uint64(1)), Length: &length}
}

func parseBlockName(block *wire.Block) (blockName, error) {
	if parts := strings.SplitN(block.GetPool(), "-", 4); len(parts) == 4 && parts[0] == "dfs" {
		file, badFile := strconv.ParseUint(parts[1], 10, 64)
		snapshot, badSnapshot := strconv.ParseUint(parts[2], 10, 32)
		start, badStart := strconv.ParseUint(parts[3], 10, 64)
		if cmp.Or(badFile, badSnapshot, badStart) == nil && file != 0 && max(start, block.GetLength()) <= rpc.MaxFileSize {
			return blockName{fileID(file), uint32(snapshot), start}, nil
		}
	}
	return blockName{}, rpc.Errorf(rpc.Code_INVALID, "the block of pool %.64q is not one of dfs", block.GetPool())
}

func (n blockName) ref() *rpc.Ref { return &rpc.Ref{Inode: n.file.inode(), Snapshot: n.snapshot} }

// token returns what the program will show when it transfers a block.
func (c *call) token(ticket *wire.Ticket) *wire.Token {
	ticket.User, ticket.Program = &c.state.user, &c.program
	identifier, _ := proto.Marshal(ticket) // it has no required field
	return &wire.Token{Identifier: identifier, Password: []byte{}, Kind: new("HDFS_BLOCK_TOKEN"), Service: new("")}
}

// node describes a datanode to schedulers, and gives the gateway as its address.
func (c *call) node(id, host, rack string) *wire.Datanode {
	port := uint32(c.Sockets.port())
	address := &wire.Datanode_Address{Ip: new("127.0.0.1"), Host: &host, Id: &id, TransferPort: &port, RpcPort: &port, WebPort: new(uint32(0))}
	return &wire.Datanode{Address: address, Rack: &rack}
}

// ownNode is one of the gateway's names for itself.
func (c *call) ownNode(number uint64) *wire.Datanode {
	id := "gateway" + strconv.FormatUint(number, 10)
	return c.node(id, "localhost", "/default-rack/"+id)
}

// holderNodes describes the holders of a block. MapReduce tells them apart by rack and address, and
// fails if two are alike. All have the gateway's address, so the rack ends with the host or the node.
func (c *call) holderNodes(holders []*rpc.Holder) (nodes []*wire.Datanode) {
	for _, holder := range holders {
		place := holder.Node.GetPlace()
		rack := path.Join("/", place.GetRack(), place.GetHost())
		if slices.ContainsFunc(nodes, func(node *wire.Datanode) bool { return node.GetRack() == rack }) {
			rack = path.Join("/", place.GetRack(), holder.Node.GetName())
		}
		nodes = append(nodes, c.node(holder.Node.GetName(), place.GetHost(), rack))
	}
	if len(nodes) == 0 { // a hole, or a block whose reader must wait for a datanode
		return []*wire.Datanode{c.ownNode(1)}
	}
	return nodes
}

func locatedBlock(name blockName, length uint64, token *wire.Token, nodes []*wire.Datanode) *wire.LocatedBlock {
	const disk = 1
	located := &wire.LocatedBlock{Block: name.block(length), Offset: &name.start, Nodes: nodes, Corrupt: new(false), Token: token}
	for _, node := range nodes {
		located.Cached, located.StorageTypes = append(located.Cached, false), append(located.StorageTypes, disk)
		located.StorageIds = append(located.StorageIds, node.Address.GetId())
	}
	return located
}

// noBlocks describes a file without saying where it is. Its length is exact even while
// it is being written, so clients need not ask a datanode for that.
func noBlocks(file *rpc.Attr) *wire.LocatedBlocks {
	return &wire.LocatedBlocks{Length: &file.Size, BeingWritten: new(false), LastIsComplete: new(true)}
}

// locatedBlocks describes the blocks that overlap a range of a file. The call has
// memory for so many already. It may be called concurrently.
func (c *call) locatedBlocks(ref *rpc.Ref, offset, length, reserved uint64) (*wire.LocatedBlocks, error) {
	file, blocks, err := c.fs.EvenBlocks(c.ctx, ref, offset, length, func(count uint64) error {
		if count <= reserved {
			return nil
		}
		return c.reserveAnswer(int64(count-reserved)*blockMemory, "ask for the blocks of a part of the file")
	})
	if err != nil {
		return nil, asMissing(err)
	}
	if file.Links == 0 {
		return nil, rpc.Errorf(rpc.Code_NOT_FOUND, "it has been deleted")
	}
	located, token := noBlocks(file), c.token(&wire.Ticket{Version: &file.Version})
	var nodes []*wire.Datanode
	for i, block := range blocks {
		if i == 0 || !slices.Equal(block.Holders, blocks[i-1].Holders) {
			nodes = c.holderNodes(block.Holders)
		}
		name := blockName{fileID(file.Inode), file.Snapshot, block.Offset}
		located.Blocks = append(located.Blocks, locatedBlock(name, block.Length, token, nodes))
		if block.Offset+block.Length == file.Size {
			located.Last = located.Blocks[i]
		}
	}
	return located, nil
}

func (c *call) locate(r *wire.LocateRequest) (*wire.LocateReply, error) {
	blocks, err := c.locatedBlocks(c.ref(r.GetPath()), r.GetOffset(), r.GetLength(), smallAnswer)
	return &wire.LocateReply{Blocks: blocks}, err
}

func (c *call) visibleLength(r *wire.BlockRequest) (*wire.NumberReply, error) {
	name, err := parseBlockName(r.Block)
	if err != nil {
		return nil, err
	}
	file, err := c.Client.ByRef().Stat(c.ctx, name.ref())
	return &wire.NumberReply{Number: new(min(max(file.GetSize(), name.start)-name.start, file.GetBlockSize()))}, err
}

func (c *call) blockSize(r *wire.PathRequest) (*wire.NumberReply, error) {
	file, _, err := c.fs.Locate(c.ctx, c.ref(r.GetPath()), 0, rpc.MaxFileSize)
	return &wire.NumberReply{Number: new(file.GetBlockSize())}, asMissing(err)
}
