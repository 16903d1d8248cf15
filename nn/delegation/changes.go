package delegation

import (
	"time"

	"dfs/nn/namespace"
)

// Applied must be told of each edit, before the namespace's lock is released. It queues the notices
// that the edit needs, and returns what its reply must wait for. The author is the holder whose
// client asked for the edit, or nil.
func (t *Table) Applied(author *Holder, view namespace.Viewer) Wait {
	if !t.inUse.Load() {
		return Wait{}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	f := view.Footprint()
	e := edit{table: t, author: author, view: view, open: t.unsettled.of(f, time.Now())}
	e.inheritFromChanged(f)
	e.recallOutdated(f)
	if author != nil {
		e.tellAuthor(f)
	}
	e.markUnsettled(f)
	return t.waitFor(e.open, author)
}

// edit works out the notices of one edit. Table.mu is held throughout.
type edit struct {
	table  *Table
	author *Holder
	view   namespace.Viewer
	// open has the edit's own notices, and those of the unsettled edits that it builds on.
	open openNotices
}

// eachChanged calls do with every inode whose attributes or entries have changed. Some come more than once.
func eachChanged(f *namespace.Footprint, do func(inode uint64)) {
	for _, name := range f.Names {
		do(name.Dir)
	}
	for _, dirs := range [][]uint64{f.Directories, f.Trees, f.Made} {
		for _, dir := range dirs {
			do(dir)
		}
	}
	for _, file := range f.Files {
		do(file.Inode)
	}
}

// inheritFromChanged has the edit wait for what the inodes that it changes were waiting for.
func (e *edit) inheritFromChanged(f *namespace.Footprint) {
	u := &e.table.unsettled
	eachChanged(f, func(inode uint64) { e.open.add(u.inodes[inode]...) })
	for _, dir := range f.Trees {
		e.open.add(u.trees[dir]...)
	}
}

func (e *edit) markUnsettled(f *namespace.Footprint) {
	u, open := &e.table.unsettled, e.open.without(nil)
	if len(open) == 0 {
		return
	}
	eachChanged(f, func(inode uint64) { u.inodes[inode] = open })
	for _, dir := range f.Trees {
		u.trees[dir] = open
	}
	if f.ChangedAll {
		u.all = open
	}
}

// recallOutdated recalls what the edit has outdated, but for the author's holdings that tellAuthor can bring up to date.
func (e *edit) recallOutdated(f *namespace.Footprint) {
	t := e.table
	if f.ChangedAll {
		for h := range t.holders {
			for _, held := range h.holdings {
				e.recall(held)
			}
		}
	}
	if f.Relinked {
		for held := range t.tree.linked {
			e.recall(held)
		}
	}
	for _, top := range f.Trees {
		t.tree.byID[top].visit(func(dir *directory) {
			for _, held := range dir.holdings {
				e.recall(held)
			}
		})
		e.recallFromOthers(top)
	}
	for _, name := range f.Names {
		e.recallFromOthers(name.Dir)
	}
	for _, dir := range f.Directories {
		e.recallFromOthers(dir)
	}
	for _, file := range f.Files {
		for _, dir := range file.Parents {
			if !file.WasLeased {
				e.recallFromOthers(dir)
			} else if len(file.Parents) > 1 {
				t.tree.markLinked(dir) // a holder may later learn the file's attributes through another directory
			}
		}
	}
}

func (e *edit) recall(held *holding) {
	if held.recalledBy == 0 && held.holder != e.author {
		e.table.metrics.recalls.Inc()
	}
	e.open.add(held.recall())
}

func (e *edit) recallFromOthers(id uint64) {
	dir := e.table.tree.byID[id]
	if dir == nil {
		return
	}
	recallsOthers := false
	for h, held := range dir.holdings {
		if h != e.author || held.recalledBy != 0 {
			recallsOthers = recallsOthers || held.recalledBy == 0
			e.recall(held)
		}
	}
	dir.noteChange(e.author, recallsOthers, e.open.now)
}

// tellAuthor brings the author's own delegations up to date, so that a client's changes do not cost it its cache.
// If other holders have yet to hear of the edit, the author must not see it either, and gets recalls.
func (e *edit) tellAuthor(f *namespace.Footprint) {
	updates := e.describeForAuthor(f)
	if len(updates) == 0 {
		return
	}
	read := e.table.unsettled.of(f, e.open.now) // describing has added to the footprint
	mayShow := !e.open.anyBut(e.author) && !read.anyBut(e.author) && !e.author.outbox.isFull()
	for _, u := range updates {
		switch {
		case mayShow:
			for _, held := range u.holdings {
				e.table.noteCovered(held, u.notice)
			}
			if sent := e.author.queue(u.notice); u.outdates {
				e.open.add(sent)
			}
		case u.outdates:
			for _, held := range u.holdings {
				e.recall(held)
			}
		}
	}
	if mayShow {
		e.grantMade(f)
	}
}

// update is a notice for the author of an edit.
type update struct {
	holdings []*holding // that the notice brings up to date
	notice   notice
	// outdates says that the author may be using something that the notice changes.
	outdates bool
}

func (e *edit) describeForAuthor(f *namespace.Footprint) (updates []update) {
	now := e.open.now
	byDirectory := map[uint64]*delegation{}
	describe := func(held *holding) *delegation {
		id := held.dir.id
		if byDirectory[id] == nil {
			dir, _ := e.view.Directory(id) // it is live, or it would have been recalled with its tree
			byDirectory[id] = &delegation{attr: dir.Attr}
			updates = append(updates, update{[]*holding{held}, notice{delegation: byDirectory[id]}, true})
		}
		return byDirectory[id]
	}
	for _, name := range f.Names {
		if held := e.author.held(name.Dir); held != nil {
			d := describe(held)
			d.ranges = append(d.ranges, e.view.Entry(name, held.hasLayouts(now)))
		}
	}
	for _, dir := range f.Directories {
		if held := e.author.held(dir); held != nil {
			describe(held)
		}
	}
	for _, changed := range f.Files {
		var holdings []*holding
		layouts := false
		for _, dir := range changed.Parents {
			if held := e.author.held(dir); held != nil && !byDirectory[dir].covers(changed.Inode) {
				holdings, layouts = append(holdings, held), layouts || held.hasLayouts(now)
			}
		}
		if len(holdings) == 0 {
			continue
		}
		// One notice serves all the directories, because a client keeps one copy of a file.
		if file, _ := e.view.File(changed.Inode, layouts); file.Attr != nil || !changed.WasLeased {
			updates = append(updates, update{holdings, notice{file: &file}, !changed.WasLeased})
		}
	}
	return updates
}

// grantMade grants the author the directories that it has made in those that it has.
func (e *edit) grantMade(f *namespace.Footprint) {
	t, h := e.table, e.author
	for _, id := range f.Made {
		dir, live := e.view.Directory(id)
		if !live || !dir.Visible || h.held(dir.Path[len(dir.Path)-2]) == nil || !t.tree.mayGrant(h, id, e.open.now) {
			continue
		}
		granted := &delegation{attr: dir.Attr, viewer: exportViewer(e.view.User())}
		granted.ranges = append(granted.ranges, e.view.Entries(namespace.Name{Dir: id}, smallDirectory, false))
		held := t.grant(h, dir.Path, granted)
		held.sent = rangeOf(granted.ranges[0])
		held.dir.noteChange(h, false, e.open.now)
	}
}
