package namespace

import (
	"cmp"
	"math"
	"slices"

	"dfs/internal/access"
	"dfs/rpc"
)

func init() { handle((*txn).restoreTrash) }

// restorer runs one RestoreTrash request. It goes through the caller's deletions from the
// newest, and merges those that match into the live tree. A name that is free is moved back
// with all under it. A directory that exists in both trees is merged entry by entry.
type restorer struct {
	*txn
	progress
	path  []string
	to    []string // where path goes
	since *int64
	only  uint64 // the one deletion to look in, or 0
	// withoutEntries leaves in the trash all that a directory holds.
	withoutEntries bool
	// ownFile says that path is a file of the caller, which may take it out of anyone's deletion.
	ownFile bool
}

// progress is where a restore goes on, as the request's resume encodes it. It comes from the
// client, so every permission is checked again.
type progress struct {
	before uint64 // the deletions with lower ids have not been looked at
	found  bool   // some deletion has the path
	// Without since: the deletion that has the path's latest removal so far, and its time.
	latest     uint64
	latestTime int64
	// The directory of the trash that is being merged, or 0, and the last name done in it.
	dir   uint64
	after string
}

func (p *progress) code(c *codec) {
	c.flags(&p.found)
	number(c, &p.before)
	number(c, &p.latest)
	c.time(&p.latestTime)
	number(c, &p.dir)
	c.text(&p.after)
}

func (t *txn) restoreTrash(request *rpc.RestoreTrash) *rpc.Error {
	r := &restorer{txn: t, progress: progress{before: math.MaxUint64}}
	if request != nil {
		r.since, r.only, r.withoutEntries = request.Since, request.Deletion, request.WithoutEntries
	}
	if resume := request.GetResume(); len(resume) > 0 {
		t.decode(resume, &r.progress)
		if t.decoder.failed || len(r.after) > rpc.MaxNameLength {
			return rpc.Errorf(rpc.Code_INVALID, "resume is not the value of an earlier reply")
		}
	}
	var err *rpc.Error
	if r.path, err = t.realPath(request.GetPath()); err != nil {
		return err
	}
	r.to = r.path
	if to := request.GetTo(); len(to) > 0 {
		if r.to, err = t.realPath(to); err != nil {
			return err
		}
	}
	for t.spend() {
		if !r.advance() {
			if !r.found {
				return rpc.Errorf(rpc.Code_NOT_FOUND, "the trash has nothing that uid %d deleted at %.255q", t.caller.UID, request.GetPath())
			}
			return nil
		}
	}
	t.reply.More, t.reply.Value = true, slices.Clone(t.encode(&r.progress))
	return nil
}

// realPath returns the names of a path in the live tree, which need not exist, without
// the symbolic links on the inodes.
func (t *txn) realPath(path []byte) ([]string, *rpc.Error) {
	p, err := t.paths.walk(&rpc.Ref{Path: path}, allowMissing)
	if err != nil {
		return nil, err
	}
	dir := cmp.Or(p.dir, p.node)
	if dir.snapshot != 0 || !t.tree.isLive(dir) {
		return nil, rpc.Errorf(rpc.Code_INVALID, "give the path that the file had, not one in the trash or a snapshot")
	}
	if p.dir == nil {
		return t.tree.namesTo(dir), nil
	}
	return slices.Concat(t.tree.namesTo(dir), p.missing, []string{p.name}), nil
}

// advance does one step, and says whether there may be another.
func (r *restorer) advance() bool {
	if r.dir != 0 {
		r.merge()
		return true
	}
	id, ok := r.nextDeletion()
	if !ok {
		latest := r.latest
		r.latest = 0
		if nodes := r.pathIn(latest); nodes != nil {
			r.found = true
			r.begin(nodes)
		}
		return r.dir != 0
	}
	nodes := r.pathIn(id)
	if nodes == nil {
		return true
	}
	switch when := removalTime(nodes); {
	case r.since == nil && (!r.found || when > r.latestTime):
		r.found, r.latest, r.latestTime = true, id, when
	case r.since != nil && when >= *r.since:
		r.found = true
		r.begin(nodes)
	}
	return true
}

// nextDeletion returns the next older deletion, or 0 for one of another user.
func (r *restorer) nextDeletion() (id uint64, ok bool) {
	if r.before == 0 {
		return 0, false
	}
	if r.level >= 2 && r.only != 0 {
		r.before = 0
		return r.only, true
	}
	for k, data := range r.tables[deletions].Descend(idKey(r.before - 1)) {
		var d deletion
		r.before, _ = key(k).cutID()
		r.decode(data, &d)
		if !r.caller.admin && d.uid != r.caller.UID {
			return 0, true
		}
		return r.before, true
	}
	r.before = 0
	return 0, false
}

// pathIn returns a deletion's directory, followed by the inodes on the requested path in it. It
// returns nil if the deletion lacks the path, or the caller may not follow it.
func (r *restorer) pathIn(deletion uint64) []*inode {
	if r.level >= 2 && deletion == r.only {
		if d := r.deletedAt(deletion, r.path); d != nil && d.row.holdsOthers && !d.node().isDir() && d.node().UID == r.caller.UID {
			r.ownFile = true
			return d.nodes
		}
	}
	at := r.trash.deletions.dir(deletion)
	if at == nil || !r.caller.Owns(at.File) || r.only != 0 && r.only != deletion {
		return nil
	}
	nodes := []*inode{at}
	for _, name := range r.path {
		r.budget--
		if !at.isDir() || !r.caller.May(at.File, access.Search) {
			return nil
		}
		at = r.tree.child(at, name)
		if at == nil {
			return nil
		}
		nodes = append(nodes, at)
	}
	if at.isOnlyContainer() && at.children == 0 {
		return nil
	}
	if !at.isDir() && len(r.path) == len(r.caller.names) { // a file that had the path of a confined caller's tree is not in it
		return nil
	}
	return nodes
}

// removalTime returns when the last inode of a path was removed, alone or within a tree.
func removalTime(nodes []*inode) int64 {
	for _, n := range nodes {
		if !n.isOnlyContainer() {
			return n.ctime
		}
	}
	return nodes[len(nodes)-1].ctime
}

// liveDirs goes down the live tree for as many names as are directories that the
// caller may search. It returns the last, and the names that are left.
func (r *restorer) liveDirs(names []string) (dir *inode, rest []string) {
	dir = r.inodes.get(rpc.RootInode)
	for ; len(names) > 0 && r.caller.May(dir.File, access.Search); names = names[1:] {
		next := r.tree.child(dir, names[0])
		if next == nil || !next.isDir() {
			break
		}
		dir = next
	}
	return dir, names
}

// begin restores the last inode of a path in a deletion, or starts to merge it.
func (r *restorer) begin(nodes []*inode) {
	n := nodes[len(nodes)-1]
	into, rest := r.liveDirs(r.to)
	if len(rest) == 0 && n.isDir() {
		if !r.withoutEntries {
			r.enter(n)
		}
		return
	}
	// The directories that are missing are made like those of the path, of which a confined caller may not use all.
	err := r.checkFree(into, rest, min(len(r.path), max(len(r.path)-len(r.caller.names), 1)))
	switch {
	case err != nil:
	case r.withoutEntries && n.isDir() && n.children > 0:
		err = r.remake(into, rest, nodes[len(nodes)-len(rest):])
	default:
		from := place{dir: nodes[len(nodes)-2], name: r.path[len(r.path)-1], node: n}
		if err = r.moveBack(from, into, rest, nodes[len(nodes)-len(rest):len(nodes)-1]); err == nil {
			r.trash.deletions.prune(from.dir)
		}
	}
	if err != nil {
		r.reportLeft(r.path, err)
	}
}

// checkFree checks what liveDirs has left of a path: it must be from one to most names, which do not exist.
func (r *restorer) checkFree(into *inode, rest []string, most int) *rpc.Error {
	if len(rest) == 0 {
		return errExists(into.name)
	}
	taken := r.tree.child(into, rest[0]) != nil || r.level >= 2 && into.isRoot() && rest[0] == rpc.TrashName
	switch err := r.caller.require(into, access.Search); {
	case err != nil:
		return err
	case taken && len(rest) > 1:
		return errNotDirectory(rest[0])
	case taken:
		return errExists(rest[0])
	case len(rest) > most:
		return rpc.ErrNoSuchName(rest[0])
	}
	return nil
}

// originalPath returns where a directory in a deletion came from.
func (r *restorer) originalPath(dir *inode) []string { return r.tree.namesTo(dir)[2:] }

func (r *restorer) enter(dir *inode) {
	if err := r.caller.requireUnlessOwner(dir, access.Read|access.Search); err != nil {
		r.reportLeft(r.originalPath(dir), err)
		return
	}
	r.dir, r.after = dir.id, ""
}

// reportLeft adds to the reply a path that stays in the trash.
func (r *restorer) reportLeft(path []string, why *rpc.Error) {
	name := joinPath(path)
	r.budget -= len(name) / 64
	r.reply.Names = append(r.reply.Names, name)
	if r.level >= 2 {
		r.reply.Refusals = append(r.reply.Refusals, why)
	}
}

// merge handles the next entry of the directory that is being merged.
func (r *restorer) merge() {
	dir, path := r.merging()
	if dir == nil {
		r.dir = 0
		return
	}
	r.found, r.budget = true, r.budget-len(path)
	name, n := r.tree.nextChild(dir, r.after)
	if n == nil {
		r.finish(dir, len(path) == len(r.path))
		return
	}
	r.after = name
	if r.since != nil && n.ctime < *r.since && !slices.ContainsFunc(r.tree.dirsTo(dir), func(d *inode) bool { return !d.isOnlyContainer() }) {
		return
	}
	into, rest := r.liveDirs(slices.Concat(r.to, path[len(r.path):], []string{name}))
	if len(rest) == 0 && n.isDir() {
		r.enter(n)
		return
	}
	err := r.checkFree(into, rest, 1)
	if err == nil {
		err = r.moveBack(place{dir: dir, name: name, node: n}, into, rest, nil)
	}
	if err != nil {
		r.reportLeft(append(path, name), err)
	}
}

// merging returns the directory that progress names, with its original path, if it
// is still one that the request covers.
func (r *restorer) merging() (*inode, []string) {
	dir := r.inodes.get(r.dir)
	if dir == nil || !dir.isDir() {
		return nil, nil
	}
	lineage := r.tree.dirsTo(dir)
	if len(lineage) < 2+len(r.path) || r.trash.deletions.dir(lineage[1].id) == nil {
		return nil, nil
	}
	for _, above := range lineage {
		if r.caller.requireUnlessOwner(above, access.Search) != nil {
			return nil, nil
		}
	}
	path := r.originalPath(dir)
	if !slices.Equal(path[:len(r.path)], r.path) || r.caller.requireUnlessOwner(dir, access.Read) != nil {
		return nil, nil
	}
	return dir, path
}

// finish leaves a merged directory, and removes it if it is empty.
func (r *restorer) finish(dir *inode, isTop bool) {
	up := r.tree.parent(dir)
	r.dir, r.after = up.id, dir.name
	if dir.children == 0 {
		r.remover.discard(up, dir.name, dir)
	}
	if isTop {
		r.dir = 0
		r.trash.deletions.prune(up)
	}
}

// moveBack moves an entry of the trash to a free path below a live directory. It makes the
// missing directories like their models.
func (r *restorer) moveBack(from place, into *inode, path []string, models []*inode) *rpc.Error {
	n := from.node
	if !r.ownFile && !r.caller.Owns(from.dir.File) {
		if err := r.caller.requireRemove(from.dir, n); err != nil {
			return err
		}
	}
	if err := r.checkPlacement(place{dir: into, missing: path[:len(path)-1], name: path[len(path)-1]}, n, place{}); err != nil {
		return err
	}
	origin := r.tree.originIn(into, n, from.dir)
	r.tree.detach(from.dir, from.name, n)
	chain := r.attachUnderCopies(into, path, models, n)
	if len(chain) == 0 {
		n.setOrigin(into, origin)
	} else {
		n.setOrigin(chain[len(chain)-1], origin)
	}
	r.noteNewName(n)
	r.inodes.touch(into)
	r.inodes.touchCtime(n)
	n.endPlaceholder()
	r.reply.Count += n.usagePerName().files + n.usagePerName().directories
	return nil
}

// remake makes a free path of empty directories like their models, below a live directory.
func (r *restorer) remake(into *inode, path []string, models []*inode) *rpc.Error {
	if err := r.checkNewName(place{dir: into, missing: path[:len(path)-1], name: path[len(path)-1]}, 1); err != nil {
		return err
	}
	r.attachUnderCopies(into, path, models)
	r.inodes.touch(into)
	r.reply.Count++
	return nil
}

// attachUnderCopies gives the names of a path to new directories like the models, which it returns, and then to last.
func (r *restorer) attachUnderCopies(into *inode, path []string, models []*inode, last ...*inode) (chain []*inode) {
	for _, model := range models {
		chain = append(chain, r.trash.newDirectoryLike(model, r.caller.admin))
	}
	r.tree.attachChain(into, path, append(chain, last...))
	for i, made := range chain {
		r.takeOver(made, models[i])
	}
	return chain
}

// takeOver makes a new directory all that its model was, if that was removed and is the caller's.
// What is still in the model stays in the trash, so the model becomes a placeholder.
func (r *restorer) takeOver(made, model *inode) {
	if r.level < 2 || model.isOnlyContainer() || !r.caller.isOwnerOrAdmin(model) {
		return
	}
	r.trash.becomeOriginal(made, model)
	r.inodes.modify(model)
	// The two exchange identities, because the model may yet be moved out and get a quota of its own.
	model.quota, model.trash.firstID, model.trash.placeholder = quota{}, made.id, placeholder{made.id, made.mtime}
}
