package webhdfs

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"path"
	"strconv"

	"dfs/gateway/hadoop"
	"dfs/rpc"
)

type datanodeInfo struct {
	AdminState string `json:"adminState"`
	Host       string `json:"hostName"`
	HTTPPort   int    `json:"infoPort"`
	HTTPSPort  int    `json:"infoSecurePort"`
	Address    string `json:"ipAddr"`
	IPCPort    int    `json:"ipcPort"`
	Name       string `json:"name"`
	Rack       string `json:"networkLocation"`
	ID         string `json:"storageID"`
	Port       int    `json:"xferPort"`
}

// describeDatanode gives the port of the node's web server as its port, because a node may have no other.
func describeDatanode(node *rpc.Datanode) datanodeInfo {
	info := datanodeInfo{AdminState: "NORMAL", Host: node.Place.GetHost(), Rack: node.Place.GetRack(), ID: node.Name}
	if web, err := url.Parse(node.Http); err == nil {
		info.Address = web.Hostname()
		info.Port, _ = strconv.Atoi(web.Port())
		if web.Scheme == "https" {
			info.HTTPSPort = info.Port
		} else {
			info.HTTPPort = info.Port
		}
	}
	info.Address = cmp.Or(info.Address, info.Host)
	info.Name = net.JoinHostPort(info.Host, strconv.Itoa(info.Port))
	return info
}

// perHolder returns a value for each datanode that holds a block. It never returns nil, which JSON would show as null.
func perHolder[T any](block hadoop.Block, what func(datanodeInfo) T) []T {
	all := make([]T, len(block.Holders))
	for i, holder := range block.Holders {
		all[i] = what(describeDatanode(holder.Node))
	}
	return all
}

func onDisk(datanodeInfo) string { return "DISK" }

type blockLocation struct {
	CachedHosts   [0]string `json:"cachedHosts"`
	Corrupt       bool      `json:"corrupt"`
	Hosts         []string  `json:"hosts"`
	Length        uint64    `json:"length"`
	Names         []string  `json:"names"`
	Offset        uint64    `json:"offset"`
	StorageTypes  []string  `json:"storageTypes"`
	TopologyPaths []string  `json:"topologyPaths"`
}

func (r *request) blockLocations() error {
	file, err := r.fs.Readable(r.ctx, r.path)
	if err != nil {
		return err
	}
	return replyList(r, `{"BlockLocations":{"BlockLocation":`, "}}", func(add func(blockLocation) error) error {
		return r.fs.Blocks(r.ctx, file, uint64(r.offset), uint64(r.length), func(block hadoop.Block) error {
			return add(blockLocation{
				Offset: block.Offset, Length: block.Length, Corrupt: block.Missing(), StorageTypes: perHolder(block, onDisk),
				Hosts:         perHolder(block, func(node datanodeInfo) string { return node.Host }),
				Names:         perHolder(block, func(node datanodeInfo) string { return node.Name }),
				TopologyPaths: perHolder(block, func(node datanodeInfo) string { return path.Join(node.Rack, node.Name) }),
			})
		})
	})
}

type locatedBlock struct {
	Block struct {
		ID     int64  `json:"blockId"`
		Pool   string `json:"blockPoolId"`
		Stamp  int    `json:"generationStamp"`
		Length uint64 `json:"numBytes"`
	} `json:"block"`
	Token        map[string]string `json:"blockToken"`
	Cached       [0]datanodeInfo   `json:"cachedLocations"`
	Corrupt      bool              `json:"isCorrupt"`
	Locations    []datanodeInfo    `json:"locations"`
	Offset       uint64            `json:"startOffset"`
	StorageTypes []string          `json:"storageTypes"`
}

func locatedBlockOf(block hadoop.Block) *locatedBlock {
	b := &locatedBlock{
		Offset: block.Offset, Corrupt: block.Missing(), StorageTypes: perHolder(block, onDisk),
		Locations: perHolder(block, func(node datanodeInfo) datanodeInfo { return node }),
		Token:     map[string]string{"urlString": "AAAAAA"}, // an empty one
	}
	b.Block.ID, b.Block.Pool, b.Block.Length = int64(block.ID), "dfs", block.Length
	return b
}

func (r *request) locatedBlocks() error {
	file, err := r.fs.Readable(r.ctx, r.path)
	if err != nil {
		return err
	}
	lastBlock, err := r.fs.LastBlock(r.ctx, file)
	if err != nil {
		return err
	}
	var last *locatedBlock
	if lastBlock != nil {
		last = locatedBlockOf(*lastBlock)
	}
	before := fmt.Sprintf(`{"LocatedBlocks":{"fileLength":%d,"isLastBlockComplete":true,"isUnderConstruction":false,`+
		`"lastLocatedBlock":%s,"locatedBlocks":`, file.Size, literal(last))
	return replyList(r, before, "}}", func(add func(*locatedBlock) error) error {
		return r.fs.Blocks(r.ctx, file, uint64(r.offset), uint64(r.length), func(block hadoop.Block) error { return add(locatedBlockOf(block)) })
	})
}
