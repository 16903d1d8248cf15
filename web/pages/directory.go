package pages

import (
	"cmp"
	"io/fs"
	"path"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/internal/access"
	"dfs/internal/printable"
	"dfs/internal/settings"
	"dfs/rpc"
)

// pageEntries is how many entries one page shows. So a large directory costs no more than a small one.
const pageEntries = 100

// entryView describes a file of any type.
type entryView struct {
	*rpc.Attr
	Name, Path string
	Kind       string // folder, file, link or special
	Owner      string
	Permission string
	Usage      *rpc.Usage // of a directory that the user may measure
}

// Protection says how the file's blocks are kept.
func (e entryView) Protection() string {
	if e.Coding.GetData() > 0 {
		return e.Coding.Name()
	}
	return count(uint64(e.Replication), "replica")
}

func (r *request) describe(name string, attr *rpc.Attr) entryView {
	mode := client.NewFileInfo(name, attr).Mode()
	kind := map[fs.FileMode]string{0: "file", fs.ModeDir: "folder", fs.ModeSymlink: "link"}[mode.Type()]
	view := entryView{
		Attr: attr, Name: path.Base(name), Path: name, Kind: cmp.Or(kind, "special"),
		Owner: r.owners.User(attr.Uid), Permission: printable.Permissions(attr.Mode),
	}
	if access.FileOf(attr).HasACL() {
		view.Permission += "+"
	}
	return view
}

// subject is the file or directory that a page is about, and what can be done with it.
type subject struct {
	entryView
	InTrash, InSnapshot bool
	Restorable          bool
	// Deletable says that the user may delete it, and Recoverable that it would go to the trash.
	Deletable, Recoverable bool
	MaxReplication         int
	Codings                []string
	ACL                    []aclLine // empty if the mode says it all
}

// Changeable says that the subject is in the live tree.
func (s subject) Changeable() bool { return !s.InTrash && !s.InSnapshot }

func (r *request) files() error {
	info, err := r.dfs.Stat(r.ctx, r.path)
	if err != nil {
		return err
	}
	s := subject{
		entryView: r.describe(r.path, info.Attr), InSnapshot: info.Attr.Snapshot != 0,
		InTrash:        rpc.InTrash(r.path),
		MaxReplication: settings.MaxReplication.Get(r.dfs.Settings()), Codings: rpc.CodingNames(),
		ACL: r.describeACL(info.Attr),
	}
	_, _, s.Restorable = client.SplitTrashPath(r.path)
	s.Deletable = s.Changeable() && r.path != "/" && r.may(path.Dir(r.path), unix.W_OK) == nil
	if s.Deletable {
		s.Recoverable, _ = r.dfs.KeepsTrash(r.ctx, path.Dir(r.path)) // after an error, the page warns that the deletion is final
	}
	if info.IsDir() {
		return r.directory(s)
	}
	return r.file(s)
}

// may asks the namenode whether the user has some of R_OK, W_OK and X_OK.
func (r *request) may(name string, rights uint32) error {
	_, err := r.dfs.ByRef().Access(r.ctx, client.PathRef(name), rights)
	return err
}

// locate checks that the user may read the page's file, and returns where its first bytes are.
func (r *request) locate() (*rpc.Attr, *rpc.Layout, error) {
	attr, layout, err := r.dfs.ByRef().Locate(r.ctx, client.PathRef(r.path), unix.R_OK, 0)
	if err != nil {
		return nil, nil, &fs.PathError{Op: "open", Path: r.path, Err: err}
	}
	return attr, layout, nil
}

type directoryView struct {
	subject
	Entries []entryView
	// From is the name at which the page starts, and After the one that it follows.
	From, After string
	Next        string // the After of the next page, if there is one
	Writable    bool
	UploadTo    string // a datanode's base URL
}

func (r *request) directory(s subject) error {
	view := directoryView{subject: s, From: r.http.FormValue("from"), After: r.http.FormValue("after")}
	page, err := r.dfs.ByRef().List(r.ctx, client.PathRef(r.path), cmp.Or(view.After, justBefore(view.From)), pageEntries)
	if err != nil {
		return &fs.PathError{Op: "list", Path: r.path, Err: err}
	}
	for _, entry := range page.Entries {
		view.Entries = append(view.Entries, r.describe(path.Join(r.path, string(entry.Name)), entry.Attr))
	}
	if page.More {
		view.Next = string(page.Next)
	}
	r.measure(&view)
	view.Writable = s.Changeable() && r.may(r.path, unix.W_OK) == nil
	if view.Writable {
		r.datanodeURL, _ = r.datanodeFor(nil) // without one, the page offers no upload
		view.UploadTo = r.datanodeURL
	}
	return r.render("directory", r.path, view)
}

// justBefore returns the greatest name that sorts before the given one.
func justBefore(name string) string {
	if name == "" || len(name) > rpc.MaxNameLength || name[len(name)-1] <= 1 {
		return name[:max(0, min(len(name)-1, rpc.MaxNameLength))]
	}
	last := len(name) - 1
	return name[:last] + string([]byte{name[last] - 1}) + strings.Repeat("\xff", rpc.MaxNameLength-len(name))
}

// measure fills in the usage of the directories. It stays nil for those that the user may not read.
func (r *request) measure(view *directoryView) {
	var queries sync.WaitGroup
	defer queries.Wait()
	ask := func(entry *entryView) {
		queries.Go(func() { entry.Usage, _ = r.dfs.Usage(r.ctx, entry.Path) })
	}
	ask(&view.entryView)
	for i := range view.Entries {
		if view.Entries[i].Kind == "folder" {
			ask(&view.Entries[i])
		}
	}
}
