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
	// From is the name to which the user has jumped. Unmatched says that no name starts with it.
	From      string
	Unmatched bool
	// Previous is the name before which the previous page ends, and Next the one after which
	// the next page starts. Each is empty if there is no such page.
	Previous, Next string
	Writable       bool
	UploadTo       []string // base URLs of datanodes
}

func (r *request) directory(s subject) error {
	view := directoryView{subject: s, From: r.http.FormValue("from")}
	if err := r.listPage(&view); err != nil {
		return &fs.PathError{Op: "list", Path: r.path, Err: err}
	}
	r.measure(&view)
	view.Writable = s.Changeable() && r.may(r.path, unix.W_OK|unix.X_OK) == nil
	if view.Writable {
		r.datanodeURLs, _ = r.datanodesForUploads() // without one, the page offers no upload
		view.UploadTo = r.datanodeURLs
	}
	return r.render("directory", r.path, view)
}

// listPage fills in the entries of the page that the URL asks for, and the ways to its neighbours.
func (r *request) listPage(view *directoryView) (err error) {
	cursor := cmp.Or(r.http.FormValue("after"), justBefore(view.From))
	if end := r.http.FormValue("before"); end != "" {
		if cursor, err = cursorBefore(end, r.names); err != nil {
			return err
		}
	}
	page, err := r.dfs.ByRef().List(r.ctx, client.PathRef(r.path), cursor, pageEntries)
	if err != nil {
		return err
	}
	for _, entry := range page.Entries {
		view.Entries = append(view.Entries, r.describe(path.Join(r.path, string(entry.Name)), entry.Attr))
	}
	if page.More {
		view.Next = string(page.Next)
	}
	view.Unmatched = view.From != "" && (len(view.Entries) == 0 || !strings.HasPrefix(view.Entries[0].Name, view.From))
	if cursor == "" {
		return nil
	}
	first, err := r.names("", 1)
	switch {
	case len(first) == 0 || first[0] > cursor:
	case len(view.Entries) > 0:
		view.Previous = view.Entries[0].Name
	default:
		view.Previous = cursor + "\x01" // no name lies between the two
	}
	return err
}

// names is the lister of the page's directory.
func (r *request) names(after string, limit int) (names []string, err error) {
	for more := true; more && len(names) < limit; {
		page, err := r.dfs.ByRef().List(r.ctx, client.PathRef(r.path), after, limit-len(names))
		if err != nil {
			return nil, err
		}
		for _, entry := range page.Entries {
			names = append(names, string(entry.Name))
		}
		after, more = string(page.Next), page.More
	}
	return names, nil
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
