package pages

import (
	"cmp"
	"io/fs"
	"path"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"dfs/client"
	"dfs/internal/printable"
	"dfs/internal/settings"
	"dfs/rpc"
)

// pageEntries is how much of a directory one page shows, so its size does not matter.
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

func (v *visit) describe(name string, attr *rpc.Attr) entryView {
	mode := client.NewFileInfo(name, attr).Mode()
	kind := map[fs.FileMode]string{0: "file", fs.ModeDir: "folder", fs.ModeSymlink: "link"}[mode.Type()]
	return entryView{
		Attr: attr, Name: path.Base(name), Path: name, Kind: cmp.Or(kind, "special"),
		Owner: v.owners.User(attr.Uid), Permission: printable.Permissions(attr.Mode),
	}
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
}

// Changeable says that the subject is in the live tree.
func (s subject) Changeable() bool { return !s.InTrash && !s.InSnapshot }

func (v *visit) files() error {
	info, err := v.dfs.Stat(v.ctx, v.path)
	if err != nil {
		return err
	}
	s := subject{
		entryView: v.describe(v.path, info.Attr), InSnapshot: info.Attr.Snapshot != 0,
		InTrash:        rpc.InTrash(v.path),
		MaxReplication: settings.MaxReplication.Get(v.dfs.Settings()), Codings: rpc.CodingNames(),
	}
	_, _, s.Restorable = client.SplitTrashPath(v.path)
	s.Deletable = s.Changeable() && v.path != "/" && v.may(path.Dir(v.path), unix.W_OK) == nil
	if s.Deletable {
		s.Recoverable, _ = v.dfs.KeepsTrash(v.ctx, path.Dir(v.path)) // in doubt, the page warns
	}
	if info.IsDir() {
		return v.directory(s)
	}
	return v.file(s)
}

// may asks the namenode whether the user has some of R_OK, W_OK and X_OK.
func (v *visit) may(name string, access uint32) error {
	_, err := v.site.Access(v.ctx, name, access)
	return err
}

func (v *visit) open(name string, access uint32) (*rpc.Reply, error) {
	reply, err := v.dfs.Do(v.ctx, &rpc.Request{Op: &rpc.Request_Open{Open: &rpc.Open{Ref: client.PathRef(name), Access: access}}})
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return reply, nil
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

func (v *visit) directory(s subject) error {
	view := directoryView{subject: s, From: v.r.FormValue("from"), After: v.r.FormValue("after")}
	list := &rpc.List{Ref: client.PathRef(v.path), After: []byte(cmp.Or(view.After, justBefore(view.From))), Limit: pageEntries}
	reply, err := v.dfs.Do(v.ctx, &rpc.Request{Op: &rpc.Request_List{List: list}})
	if err != nil {
		return &fs.PathError{Op: "list", Path: v.path, Err: err}
	}
	for _, entry := range reply.Entries {
		view.Entries = append(view.Entries, v.describe(path.Join(v.path, string(entry.Name)), entry.Attr))
	}
	if reply.More {
		view.Next = string(reply.Value)
	}
	v.measure(&view)
	if view.Writable = s.Changeable() && v.may(v.path, unix.W_OK) == nil; view.Writable {
		v.datanodeURL, _ = v.datanodeFor(nil) // without one, the page offers no upload
		view.UploadTo = v.datanodeURL
	}
	return v.render("directory", v.path, view)
}

// justBefore returns the greatest name that sorts before the given one.
func justBefore(name string) string {
	if name == "" || len(name) > rpc.MaxNameLength || name[len(name)-1] <= 1 {
		return name[:max(0, min(len(name)-1, rpc.MaxNameLength))]
	}
	last := len(name) - 1
	return name[:last] + string([]byte{name[last] - 1}) + strings.Repeat("\xff", rpc.MaxNameLength-len(name))
}

// measure fills in the usage of the directories. That of a closed one stays unknown.
func (v *visit) measure(view *directoryView) {
	var asking sync.WaitGroup
	defer asking.Wait()
	ask := func(entry *entryView) {
		asking.Go(func() { entry.Usage, _ = v.dfs.Usage(v.ctx, entry.Path) })
	}
	ask(&view.entryView)
	for i := range view.Entries {
		if view.Entries[i].Kind == "folder" {
			ask(&view.Entries[i])
		}
	}
}
