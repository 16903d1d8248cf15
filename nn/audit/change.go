package audit

import (
	"cmp"
	"fmt"
	"path"
	"strings"
	"syscall"
	"time"

	"dfs/nn/namespace"
	"dfs/rpc"
)

// maxNames bounds Log.names, which is emptied when it is full.
const maxNames = 1 << 14

// Prepare describes an edit that is about to be applied, because the edit may change
// the paths. It returns nil for an edit that is not recorded. The caller holds the
// state's write lock.
func (l *Log) Prepare(state *namespace.State, index uint64, edit *rpc.Edit) *Event {
	client := edit.GetClient()
	// After a restore indexes are used again, but at later times.
	if l == nil || client == nil || index <= l.recorded.Index && edit.Time <= l.recorded.Time.UnixNano() {
		return nil
	}
	what := client.Request.Describe()
	if what.Op == "" || state.Answered(client) {
		return nil
	}
	caller := client.Request.Caller
	event := &Event{
		Time: time.Unix(0, edit.Time), Index: index, User: caller.GetName(), UID: caller.GetUid(), Via: client.Principal,
		Op: what.Op, Path: l.pathOf(state, what.Subject), Detail: what.Detail,
	}
	if what.To != nil {
		event.To = l.pathOf(state, what.To)
	}
	return event
}

// Finish records an event from Prepare, if the change was made or was forbidden.
func (l *Log) Finish(event *Event, edit *rpc.Edit, reply *rpc.Reply) {
	if event == nil {
		return
	}
	switch code := reply.Error.GetCode(); code {
	case rpc.Code_OK:
		if edit.GetClient().Request.GetCreate() != nil && !reply.Created {
			return
		}
		event.Inode = reply.Attr.GetInode()
		if reply.Attr.GetMode()&syscall.S_IFMT != syscall.S_IFDIR {
			if len(l.names) >= maxNames {
				clear(l.names)
			}
			name := path.Base(cmp.Or(event.To, event.Path))
			l.names[event.Inode] = strings.Clone(name[:min(len(name), rpc.MaxNameLength)])
		}
	case rpc.Code_ACCESS_DENIED, rpc.Code_NOT_PERMITTED:
		event.Error = reply.Error.Message
	default:
		return
	}
	l.Record(event)
}

// pathOf returns the path as the request gave it. It follows no symbolic links.
func (l *Log) pathOf(state *namespace.State, ref *rpc.Ref) string {
	rest, start := string(ref.GetPath()), "/"
	if inode := ref.GetInode(); inode > rpc.RootInode {
		var found bool
		start, found = state.PathOf(inode, l.names[inode])
		if !found {
			start = fmt.Sprintf("%s<inode %d>", start, inode)
		}
	}
	if ref.GetSnapshot() != 0 {
		start = strings.TrimSuffix(start, "/") + "/<snapshot>"
	}
	if rest == "" {
		return start
	}
	if len(start)+len(rest) >= maxText {
		rest = path.Clean(rest) // otherwise a path padded with ./ could hide its names when it is cut
	}
	return strings.TrimSuffix(start, "/") + "/" + strings.TrimPrefix(rest, "/")
}
