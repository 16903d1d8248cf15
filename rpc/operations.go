package rpc

import (
	"cmp"
	"fmt"
	"strings"
	"syscall"
)

// operations has a row for each kind of Request. operation.go explains the traits.
//
// To add a request, give it a message in namespace.proto, a row here, a handler in
// nn/namespace (see handle there), and a call in client/internal/byref.
// Leave out KernelChecks, unless a mount sends it for a system call that the kernel checks.
// A change also needs a feature level (level.go), and is audited if its Description has an Op.
var operations = []*Operation{
	query[*Stat](KernelChecks),
	query[*Open](KernelChecks),
	query[*List](KernelChecks),
	query[*GetXattr](KernelChecks),
	query[*ListXattrs](KernelChecks),
	query[*TestLock](KernelChecks),
	query[*Summarize](KernelChecks),
	query[*StatFS](KernelChecks),
	query[*Inspect](KernelChecks),
	query[*ListSnapshots](0),
	query[*ListTrash](0),
	query[*ListExpired](0),
	query[*ListQuotas](0),
	query[*SumByOwner](0),
	query[*MeasureSnapshot](0),
	query[*ReportCorrupt](Tidies),
	query[*ReportPrograms](Tidies),
	query[*AwaitRecalls](Tidies),
	query[*AwaitTurn](KernelChecks),
	described(KernelChecks|UsesCommittedBytes, func(r *Checksum) Description { return Description{Subject: r.GetRef()} }),

	// Sessions, leases and locks are not audited.
	change[*StartSession](InAnySafeMode|Tidies, nil),
	change[*EndSession](InAnySafeMode|Tidies|EndsWithSession, nil),
	change[*LetGo](InAnySafeMode|Tidies|EndsWithSession|ChangesHoldings, nil),
	change[*Hold](KernelChecks|InAnySafeMode|ChangesHoldings, nil),
	change[*SetLock](KernelChecks|InAnySafeMode|ChangesHoldings, nil),
	change[*Lease](KernelChecks|EndsWithSession, nil),
	change[*CreateReplacement](0, nil),

	change(KernelChecks, describeCreate),
	change(KernelChecks|FinishesAWrite|EndsWithSession|ChangesHoldings, describeCommit),
	change(KernelChecks, func(r *Link) Description {
		return Description{Op: "link", Subject: r.GetFrom(), To: r.GetTo()}
	}),
	change(KernelChecks|FreesSpace, func(r *Remove) Description {
		return Description{Op: "remove", Subject: r.GetRef(), Detail: when(r.GetSkipTrash(), "skip the trash")}
	}),
	change(KernelChecks, func(r *Rename) Description {
		return Description{Op: "rename", Subject: r.GetFrom(), To: r.GetTo(), Detail: when(r.GetExchange(), "exchange")}
	}),
	change(KernelChecks, func(r *SetAttr) Description {
		return Description{Op: "setattr", Subject: r.GetRef(), Detail: describeAttrs(r.GetChange())}
	}),
	change(KernelChecks, describeSetXattr),
	change(KernelChecks, describeSetACL),
	change(UsesCommittedBytes, describeSetProtection),
	change(KernelChecks|UsesCommittedBytes, func(r *Clear) Description {
		return Description{Op: "clear", Subject: cmp.Or(r.GetRef(), r.GetName())}
	}),
	change(KernelChecks, func(r *KeepContents) Description {
		return Description{Op: "keep-contents", Subject: &Ref{Inode: r.GetInode()}}
	}),
	change(UsesCommittedBytes, func(r *RecoverLease) Description {
		return Description{Op: "recover-lease", Subject: r.GetRef()}
	}),
	change(UsesCommittedBytes, describeConcat),
	change(0, func(r *ReplaceContents) Description {
		return Description{Op: "replace", Subject: r.GetTarget()}
	}),
	change(UsesCommittedBytes, func(r *Clone) Description {
		return Description{Op: "clone", Subject: r.GetFrom(), To: r.GetTo()}
	}),
	change(0, func(r *RestoreTrash) Description {
		return Description{Op: "restore-trash", Subject: &Ref{Path: r.GetPath()}, Detail: when(len(r.GetTo()) > 0, "to "+string(r.GetTo()))}
	}),
	change(FreesSpace, func(r *EmptyTrash) Description {
		return Description{Op: "empty-trash", Subject: &Ref{Path: r.GetPath()}}
	}),
	change(0, func(r *CreateSnapshot) Description {
		return Description{Op: "create-snapshot", Subject: r.GetRef(), Detail: string(r.GetName())}
	}),
	change(FreesSpace, func(r *DeleteSnapshot) Description {
		return Description{Op: "delete-snapshot", Subject: r.GetRef(), Detail: string(r.GetName())}
	}),
	change(0, func(r *RenameSnapshot) Description {
		return Description{Op: "rename-snapshot", Subject: r.GetRef(), Detail: fmt.Sprintf("%s to %s", r.GetName(), r.GetNewName())}
	}),
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func describeCreate(create *Create) Description {
	switch create.GetMode() & syscall.S_IFMT {
	case syscall.S_IFDIR:
		return Description{Op: "mkdir", Subject: create.GetRef()}
	case syscall.S_IFLNK:
		return Description{Op: "symlink", Subject: create.GetRef(), Detail: string(create.GetTarget())}
	}
	return Description{Op: "create", Subject: create.GetRef(), Detail: when(create.GetUnnamed(), "unnamed")}
}

func describeCommit(commit *Commit) Description {
	what := Description{Subject: &Ref{Inode: commit.GetInode()}, Detail: describeAttrs(commit.GetChange())}
	switch {
	case len(commit.GetSplices()) > 0:
		what.Op = "write"
	case commit != nil && commit.Size != nil:
		what.Op = "truncate"
	case what.Detail != "":
		what.Op = "setattr"
	}
	return what
}

func describeAttrs(attrs *AttrChange) string {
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

// describeSetXattr gives the values of the cluster's own attributes. Others are users' data.
func describeSetXattr(set *SetXattr) Description {
	what := Description{Op: "setxattr", Subject: set.GetRef(), Detail: string(set.GetName())}
	if set.GetRemove() {
		what.Op = "removexattr"
	} else if IsControlXattr(what.Detail) {
		what.Detail += "=" + string(set.GetValue())
	}
	return what
}

func describeConcat(concat *Concat) Description {
	var paths []string
	for _, source := range concat.GetSources() {
		paths = append(paths, cmp.Or(string(source.GetPath()), fmt.Sprintf("<inode %d>", source.GetInode())))
	}
	return Description{Op: "concat", Subject: concat.GetTarget(), Detail: strings.Join(paths, " ")}
}
