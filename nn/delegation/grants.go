package delegation

import (
	"slices"
	"syscall"
	"time"

	"dfs/nn/namespace"
	"dfs/rpc"
)

const (
	// smallDirectory is the most entries of a directory that is sent whole. Of a larger
	// one, a listing brings that many, and a lookup brings lookupPage from its name on.
	smallDirectory = 512
	lookupPage     = 64
	// hugeDirectory is the size from which listings bring nothing. They would only push all else out of the client.
	hugeDirectory = 64 << 10
	// maxLookups is how many steps at the end of a path are granted.
	maxLookups = 32
)

// hasLayouts says that the holder got layouts so lately that it has no need for new tokens.
func (held *holding) hasLayouts(now time.Time) bool {
	return now.Sub(held.layoutsAt) < rpc.LayoutTime/2
}

// wish grants what one query asks for. The namespace's read lock is held
// throughout, and Table.mu only for moments, as describing a directory takes long.
type wish struct {
	holder  *Holder
	view    namespace.Viewer
	layouts bool
}

// grantWish grants the directories on the query's path, and what it ends at.
func (h *Holder) grantWish(request *rpc.Request, reply *rpc.Reply, view namespace.Viewer) {
	w := wish{holder: h, view: view, layouts: request.Wish().Layouts}
	lookups := view.Footprint().Lookups
	var nearby []uint64
	if request.Wish().Nearby && len(lookups) > 0 {
		nearby = w.nearbyWithoutLayouts(lookups[len(lookups)-1].Dir)
	}
	for _, name := range lookups[max(0, len(lookups)-maxLookups):] {
		w.offerLookup(name)
	}
	w.offerSmall(nearby, false)
	switch found := reply.Attr; {
	case found == nil || found.Snapshot != 0:
	case found.Mode&syscall.S_IFMT != syscall.S_IFDIR:
		if len(lookups) == 0 {
			w.offerFile(found.Inode)
		}
	case request.GetList() != nil:
		w.offerListing(found, request.GetList().After, reply.Entries)
	case found.Children <= smallDirectory:
		isNew := !w.holds(found.Inode)
		w.offer(namespace.Name{Dir: found.Inode}, smallDirectory, nil)
		if isNew && len(lookups) > 0 {
			w.offerSiblings(lookups[len(lookups)-1])
		}
	default:
		w.offer(namespace.Name{Dir: found.Inode}, 0, nil)
	}
}

func (w wish) offerLookup(name namespace.Name) {
	w.offer(name, lookupPage, func() namespace.NameRange { return w.view.Entry(name, w.layouts) })
}

func (w wish) offerListing(dir *rpc.Attr, after []byte, listed []*rpc.Entry) {
	if dir.Children >= hugeDirectory {
		return
	}
	from := namespace.Name{Dir: dir.Inode}
	if len(after) > 0 {
		from.Name = string(after) + "\x00"
	}
	if len(after) == 0 {
		w.forgetRangeWithLeased(dir.Inode)
	}
	w.offer(from, smallDirectory, nil)

	w.offerBelow(listed)
}

// forgetRangeWithLeased has a directory's entries sent again, if some of them were leased when the holder got them.
func (w wish) forgetRangeWithLeased(dir uint64) {
	h := w.holder
	h.table.mu.Lock()
	defer h.table.mu.Unlock()
	if held := h.held(dir); held != nil && held.sawLeased {
		held.sent, held.sawLeased = nameRange{}, false
	}
}

func (w wish) holds(dir uint64) bool {
	h := w.holder
	h.table.mu.Lock()
	defer h.table.mu.Unlock()
	return h.held(dir) != nil
}

// offer grants a directory, if the holder may have it, and returns the entries that it has sent. Those
// are all of a small directory, and otherwise up to limit from a name on. If the holder has had
// those lately, it gets only what instead returns. That function may be nil.
func (w wish) offer(from namespace.Name, limit int, instead func() namespace.NameRange) []namespace.Entry {
	h, t, now := w.holder, w.holder.table, time.Now()
	t.mu.Lock()
	held := h.held(from.Dir)
	allowed := h.isActive(now) && (held != nil || t.tree.mayGrant(h, from.Dir, now))
	known := held != nil && held.sent.has(from.Name) && (!w.layouts || held.hasLayouts(now))
	t.mu.Unlock()
	if !allowed {
		return nil
	}

	shown := w.startShowing()
	dir, live := w.view.Directory(from.Dir)
	if !live || !dir.Visible {
		return nil
	}
	granted := &delegation{attr: dir.Attr, viewer: exportViewer(w.view.User())}
	var page namespace.NameRange
	switch {
	case known && instead != nil:
		granted.ranges = append(granted.ranges, instead())
	case !known && limit > 0:
		if dir.Attr.Children <= smallDirectory {
			from.Name, limit = "", smallDirectory
		}
		page = w.view.Entries(from, limit, w.layouts)
		granted.ranges = append(granted.ranges, page)
		if instead != nil && !rangeOf(page).has(from.Name) {
			granted.ranges = append(granted.ranges, instead())
		}
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if !shown.isSettled() || !h.isActive(time.Now()) {
		return nil
	}
	held = t.grant(h, dir.Path, granted)
	if !known && limit > 0 {
		held.sent, held.layoutsAt = rangeOf(page), time.Time{}
		if w.layouts {
			held.layoutsAt = now
		}
	}
	return page.Entries
}

// offerFile brings a file up to date that was asked for by its inode, if the holder has its directory.
func (w wish) offerFile(inode uint64) {
	shown := w.startShowing()
	file, parents := w.view.File(inode, w.layouts)
	h, t := w.holder, w.holder.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if file.Attr == nil || !shown.isSettled() || h.outbox.isFull() {
		return
	}
	if parents = slices.DeleteFunc(parents, func(dir uint64) bool { return h.held(dir) == nil }); len(parents) > 0 {
		for _, dir := range parents {
			t.noteCovered(h.held(dir), notice{file: &file})
		}
		h.queue(notice{file: &file})
	}
}

// showing is what a notice that is being made has read of the namespace.
type showing struct {
	wish
	firstRead int // in the footprint
}

func (w wish) startShowing() showing { return showing{w, len(w.view.Footprint().Read)} }

// isSettled says that the notice shows no edit which another holder has yet to obey. The caller holds Table.mu.
func (s showing) isSettled() bool {
	all := s.view.Footprint()
	open := s.holder.table.unsettled.of(&namespace.Footprint{Read: all.Read[s.firstRead:], Above: all.Above}, time.Now())
	return !open.anyBut(s.holder)
}

// grant records a delegation, and queues its notice. The caller holds mu.
func (t *Table) grant(h *Holder, path []uint64, granted *delegation) *holding {
	held := t.tree.hold(h, path)
	t.noteCovered(held, notice{delegation: granted})
	h.queue(notice{delegation: granted})
	return held
}

// noteCovered notes whether a notice has a file that is leased, or that has names elsewhere too. The caller holds mu.
func (t *Table) noteCovered(held *holding, n notice) {
	for file := range n.files() {
		if file.Linked {
			t.tree.linked[held] = struct{}{}
		}
		held.sawLeased = held.sawLeased || file.Attr == nil && !file.IsDir
	}
}

func rangeOf(r namespace.NameRange) nameRange { return nameRange{r.From, r.To, true} }
