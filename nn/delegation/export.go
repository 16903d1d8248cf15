package delegation

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"dfs/internal/access"
	"dfs/nn/namespace"
	"dfs/rpc"
)

const (
	// messageBytes is the size at which a message of notices goes out without the rest.
	messageBytes = 256 << 10
)

// export turns notices into messages. The last one has the renewal, which must not come before any earlier recall.
func (u unsent) export(locate func(*rpc.Layout)) []*rpc.Notices {
	e := exporter{locate: locate, message: new(rpc.Notices)}
	messages := []*rpc.Notices{e.message}
	for _, n := range u.notices {
		if e.bytes >= messageBytes {
			e = exporter{locate: locate, message: new(rpc.Notices)}
			messages = append(messages, e.message)
		}
		e.message.Notices = append(e.message.Notices, e.notice(n))
	}
	e.message.Urgent, e.message.Renewed = u.urgent, u.renewed
	return messages
}

// exporter fills one message.
type exporter struct {
	locate  func(*rpc.Layout)
	message *rpc.Notices
	bytes   int                      // roughly
	names   map[string]*rpc.Datanode // for each of message.Datanodes, one that has only the name
}

func (e *exporter) notice(n notice) *rpc.Notice {
	const overhead = 16
	e.bytes += overhead
	switch {
	case n.delegation != nil:
		return &rpc.Notice{Kind: &rpc.Notice_Delegation{Delegation: e.delegation(n.delegation)}}
	case n.file != nil:
		return &rpc.Notice{Kind: &rpc.Notice_File{File: e.file("", n.file)}}
	case n.recallAll:
		return &rpc.Notice{Kind: &rpc.Notice_RecallAll{RecallAll: &rpc.Empty{}}}
	}
	return &rpc.Notice{Kind: &rpc.Notice_Recall{Recall: n.recall}}
}

func (e *exporter) delegation(d *delegation) *rpc.Delegation {
	exported := &rpc.Delegation{Directory: d.attr.Inode, Attr: e.encode(d.attr), Viewer: d.viewer}
	e.bytes += proto.Size(d.viewer)
	for _, r := range d.ranges {
		entries := make([]*rpc.CoveredFile, len(r.Entries))
		for i := range r.Entries {
			entries[i] = e.file(r.Entries[i].Name, &r.Entries[i].File)
		}
		exported.Ranges = append(exported.Ranges, &rpc.NameRange{From: []byte(r.From), To: []byte(r.To), Entries: entries})
		e.bytes += len(r.From) + len(r.To)
	}
	return exported
}

func (e *exporter) file(name string, file *namespace.File) *rpc.CoveredFile {
	exported := &rpc.CoveredFile{Name: []byte(name), Inode: file.Inode, Directory: file.IsDir}
	e.bytes += len(name)
	if file.Attr != nil {
		exported.Attr = e.encode(file.Attr)
	}
	if file.Layout != nil {
		exported.Layout = e.layout(file.Layout)
	}
	return exported
}

func (e *exporter) layout(layout *rpc.Layout) []byte {
	e.locate(layout)
	if slices.ContainsFunc(layout.Locations, func(l *rpc.Location) bool { return len(l.Holders) == 0 }) {
		return []byte{} // the client asks when it reads
	}
	for _, location := range layout.Locations {
		for i, holder := range location.Holders {
			location.Holders[i] = &rpc.Holder{Node: e.nameOf(holder.Node), Shard: holder.Shard, Stale: holder.Stale}
		}
	}
	return e.encode(layout)
}

func (e *exporter) nameOf(node *rpc.Datanode) *rpc.Datanode {
	if e.names[node.Name] == nil {
		if e.names == nil {
			e.names = map[string]*rpc.Datanode{}
		}
		e.names[node.Name] = &rpc.Datanode{Name: node.Name}
		e.message.Datanodes = append(e.message.Datanodes, node)
		e.bytes += proto.Size(node)
	}
	return e.names[node.Name]
}

// encode never returns nil, which would stand for an absent field.
func (e *exporter) encode(message proto.Message) []byte {
	encoded, _ := proto.MarshalOptions{}.MarshalAppend([]byte{}, message) // it fails only on a string that is not UTF-8, and a node's name is
	e.bytes += len(encoded)
	return encoded
}

func exportViewer(user access.User) *rpc.Viewer {
	if user.Privileged {
		return &rpc.Viewer{Privileged: true}
	}
	return &rpc.Viewer{Uid: user.UID, Gid: user.GID, Groups: user.Groups}
}
