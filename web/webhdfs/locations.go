package webhdfs

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/rpc"
)

// span is what Hadoop takes for a block: an extent or, without holders, a hole.
// Its schedulers fail on an offset that no block covers.
type span struct {
	offset, length, block uint64
	holders               []*rpc.Holder
}

func (s span) lost() bool { return s.block != 0 && len(s.holders) == 0 }

// spans passes on the spans of a file that overlap a range, in order.
func (r *request) spans(file *rpc.Attr, start, length uint64, use func(span) error) error {
	ref := &rpc.Ref{Inode: file.Inode, Snapshot: file.Snapshot}
	for at, end := start, min(start+length, file.Size); at < end; {
		found, err := r.locate(ref, unix.R_OK, at)
		if err != nil {
			return err
		}
		page := pageOf(found.Layout, at)
		if len(page) == 0 { // it was cut shorter meanwhile
			return nil
		}
		for _, next := range page {
			if at >= end {
				break
			}
			if err := use(next); err != nil {
				return err
			}
			at = next.offset + next.length
		}
	}
	return nil
}

// pageOf returns the spans of a layout that was asked for from an offset.
func pageOf(layout *rpc.Layout, at uint64) (spans []span) {
	holeUntil := func(end uint64) {
		if at < end {
			spans = append(spans, span{offset: at, length: end - at})
		}
	}
	for i, extent := range layout.Extents {
		holeUntil(extent.Offset)
		spans = append(spans, span{extent.Offset, extent.Length, extent.Block, layout.Locations[i].Holders})
		at = extent.End()
	}
	holeUntil(layout.End)
	return spans
}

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

// describeDatanode names a node by its web server's port, which every node has.
func describeDatanode(node *rpc.Datanode) datanodeInfo {
	info := datanodeInfo{AdminState: "NORMAL", Host: node.Place.GetHost(), Rack: node.Place.GetRack(), ID: node.Name}
	if web, err := url.Parse(node.Http); err == nil {
		info.Address = web.Hostname()
		if info.Port, _ = strconv.Atoi(web.Port()); web.Scheme == "https" {
			info.HTTPSPort = info.Port
		} else {
			info.HTTPPort = info.Port
		}
	}
	info.Address = cmp.Or(info.Address, info.Host)
	info.Name = net.JoinHostPort(info.Host, strconv.Itoa(info.Port))
	return info
}

// each returns something of each holder of a span. It is never nil, which would be JSON's null.
func each[T any](s span, what func(datanodeInfo) T) []T {
	all := make([]T, len(s.holders))
	for i, holder := range s.holders {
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
	found, err := r.locate(client.PathRef(r.path), unix.R_OK, rpc.MaxFileSize)
	if err != nil {
		return err
	}
	return replyList(r, `{"BlockLocations":{"BlockLocation":`, "}}", func(add func(blockLocation) error) error {
		return r.spans(found.Attr, uint64(r.offset), uint64(r.length), func(s span) error {
			return add(blockLocation{
				Offset: s.offset, Length: s.length, Corrupt: s.lost(), StorageTypes: each(s, onDisk),
				Hosts:         each(s, func(node datanodeInfo) string { return node.Host }),
				Names:         each(s, func(node datanodeInfo) string { return node.Name }),
				TopologyPaths: each(s, func(node datanodeInfo) string { return path.Join(node.Rack, node.Name) }),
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

func locatedBlockOf(s span) *locatedBlock {
	b := &locatedBlock{
		Offset: s.offset, Corrupt: s.lost(), StorageTypes: each(s, onDisk),
		Locations: each(s, func(node datanodeInfo) datanodeInfo { return node }),
		Token:     map[string]string{"urlString": "AAAAAA"}, // an empty one
	}
	b.Block.ID, b.Block.Pool, b.Block.Length = int64(s.block), "dfs", s.length
	return b
}

func (r *request) locatedBlocks() error {
	found, err := r.locate(client.PathRef(r.path), unix.R_OK, rpc.MaxFileSize)
	if err != nil {
		return err
	}
	size := found.Attr.Size
	var last *locatedBlock
	err = r.spans(found.Attr, max(size, 1)-1, 1, func(s span) error {
		last = locatedBlockOf(s)
		return nil
	})
	if err != nil {
		return err
	}
	before := fmt.Sprintf(`{"LocatedBlocks":{"fileLength":%d,"isLastBlockComplete":true,"isUnderConstruction":false,`+
		`"lastLocatedBlock":%s,"locatedBlocks":`, size, literal(last))
	return replyList(r, before, "}}", func(add func(*locatedBlock) error) error {
		return r.spans(found.Attr, uint64(r.offset), uint64(r.length), func(s span) error { return add(locatedBlockOf(s)) })
	})
}
