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

// maxNames bounds the memory of names, which is then started afresh.
const maxNames = 1 << 14

// Expect describes an edit that is about to be applied, while its paths still lead
// where they did. It returns nil for one that is not recorded. Like the edit, it
// needs the state to itself.
func (l *Log) Expect(state *namespace.State, index uint64, edit *rpc.Edit) *Event {
	client := edit.GetClient()
	// After a restore indexes are used again, but at later times.
	if l == nil || client == nil || index <= l.recorded.Index && edit.Time <= l.recorded.Time.UnixNano() {
		return nil
	}
	what := describe(client.Request)
	if what.op == "" || state.Answered(client) {
		return nil
	}
	caller := client.Request.Caller
	event := &Event{
		Time: time.Unix(0, edit.Time), Index: index, User: caller.GetName(), UID: caller.GetUid(), Via: client.Principal,
		Op: what.op, Path: l.pathOf(state, what.subject), Detail: what.detail,
	}
	if what.to != nil {
		event.To = l.pathOf(state, what.to)
	}
	return event
}

// Conclude records an expected change, if it was made or was forbidden.
func (l *Log) Conclude(event *Event, edit *rpc.Edit, reply *rpc.Reply) {
	if event == nil {
		return
	}
	switch code := reply.Error.GetCode(); code {
	case rpc.Code_OK:
		if edit.GetClient().Request.GetCreate() != nil && !reply.Created {
			return
		}
		if event.Inode = reply.Attr.GetInode(); reply.Attr.GetMode()&syscall.S_IFMT != syscall.S_IFDIR {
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

// pathOf follows no links: it is the path as it was asked for.
func (l *Log) pathOf(state *namespace.State, ref *rpc.Ref) string {
	rest, start := string(ref.GetPath()), "/"
	if inode := ref.GetInode(); inode > rpc.RootInode {
		var found bool
		if start, found = state.PathOf(inode, l.names[inode]); !found {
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
		rest = path.Clean(rest) // or padding could push the names out of the line
	}
	return strings.TrimSuffix(start, "/") + "/" + strings.TrimPrefix(rest, "/")
}

// change is what a request asks for. Its op is empty for sessions, leases and locks.
type change struct {
	op          string
	subject, to *rpc.Ref
	detail      string
}

func describe(request *rpc.Request) change {
	switch op := request.GetOp().(type) {
	case *rpc.Request_Create:
		return describeCreate(op.Create)
	case *rpc.Request_Commit:
		return describeCommit(op.Commit)
	case *rpc.Request_Link:
		return change{op: "link", subject: op.Link.GetFrom(), to: op.Link.GetTo()}
	case *rpc.Request_Remove:
		return change{op: "remove", subject: op.Remove.GetRef(), detail: when(op.Remove.GetSkipTrash(), "skip the trash")}
	case *rpc.Request_Rename:
		return change{"rename", op.Rename.GetFrom(), op.Rename.GetTo(), when(op.Rename.GetExchange(), "exchange")}
	case *rpc.Request_SetAttr:
		return change{op: "setattr", subject: op.SetAttr.GetRef(), detail: describeAttrs(op.SetAttr.GetChange())}
	case *rpc.Request_SetXattr:
		return describeXattr(op.SetXattr)
	case *rpc.Request_Clear:
		return change{op: "clear", subject: cmp.Or(op.Clear.GetRef(), op.Clear.GetName())}
	case *rpc.Request_KeepContents:
		return change{op: "keep-contents", subject: &rpc.Ref{Inode: op.KeepContents.GetInode()}}
	case *rpc.Request_Concat:
		return change{op: "concat", subject: op.Concat.GetTarget(), detail: describeSources(op.Concat.GetSources())}
	case *rpc.Request_ReplaceContents:
		return change{op: "replace", subject: op.ReplaceContents.GetTarget()}
	case *rpc.Request_Clone:
		return change{op: "clone", subject: op.Clone.GetFrom(), to: op.Clone.GetTo()}
	case *rpc.Request_RestoreTrash:
		return change{op: "restore-trash", subject: &rpc.Ref{Path: op.RestoreTrash.GetPath()}}
	case *rpc.Request_CreateSnapshot:
		return change{op: "create-snapshot", subject: op.CreateSnapshot.GetRef(), detail: string(op.CreateSnapshot.GetName())}
	case *rpc.Request_DeleteSnapshot:
		return change{op: "delete-snapshot", subject: op.DeleteSnapshot.GetRef(), detail: string(op.DeleteSnapshot.GetName())}
	case *rpc.Request_RenameSnapshot:
		names := fmt.Sprintf("%s to %s", op.RenameSnapshot.GetName(), op.RenameSnapshot.GetNewName())
		return change{op: "rename-snapshot", subject: op.RenameSnapshot.GetRef(), detail: names}
	}
	return change{}
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func describeCreate(create *rpc.Create) change {
	switch create.GetMode() & syscall.S_IFMT {
	case syscall.S_IFDIR:
		return change{op: "mkdir", subject: create.GetRef()}
	case syscall.S_IFLNK:
		return change{op: "symlink", subject: create.GetRef(), detail: string(create.GetTarget())}
	}
	return change{op: "create", subject: create.GetRef(), detail: when(create.GetUnnamed(), "unnamed")}
}

func describeCommit(commit *rpc.Commit) change {
	what := change{subject: &rpc.Ref{Inode: commit.GetInode()}, detail: describeAttrs(commit.GetChange())}
	switch {
	case len(commit.GetSplices()) > 0:
		what.op = "write"
	case commit != nil && commit.Size != nil:
		what.op = "truncate"
	case what.detail != "":
		what.op = "setattr"
	}
	return what
}

func describeAttrs(attrs *rpc.AttrChange) string {
	if attrs == nil {
		return ""
	}
	var parts []string
	if attrs.Mode != nil {
		parts = append(parts, fmt.Sprintf("mode=%04o", *attrs.Mode&0o7777))
	}
	if attrs.Uid != nil {
		parts = append(parts, fmt.Sprint("uid=", *attrs.Uid))
	}
	if attrs.Gid != nil {
		parts = append(parts, fmt.Sprint("gid=", *attrs.Gid))
	}
	if attrs.Atime != nil || attrs.Mtime != nil || attrs.AtimeNow || attrs.MtimeNow {
		parts = append(parts, "times")
	}
	return strings.Join(parts, " ")
}

// describeXattr gives the values of the cluster's own attributes. Others are users' data.
func describeXattr(set *rpc.SetXattr) change {
	what := change{op: "setxattr", subject: set.GetRef(), detail: string(set.GetName())}
	if set.GetRemove() {
		what.op = "removexattr"
	} else if strings.HasPrefix(what.detail, "user.dfs.") {
		what.detail += "=" + string(set.GetValue())
	}
	return what
}

func describeSources(sources []*rpc.Ref) string {
	var paths []string
	for _, source := range sources {
		paths = append(paths, cmp.Or(string(source.GetPath()), fmt.Sprintf("<inode %d>", source.GetInode())))
	}
	return strings.Join(paths, " ")
}
