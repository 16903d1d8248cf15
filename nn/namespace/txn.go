package namespace

// txn runs one edit or query. Its methods are the handlers of requests: they check a
// request whole, and then call the parts that store things. There is no undo.
//
// A part has one job, and uses only the parts that are listed before it here.
type txn struct {
	env
	jobs      jobQueue
	blocks    blockCache
	extents   extentStore
	history   history
	inodes    inodeCache
	snapshots snapshotIndex
	tree      tree
	sessions  sessionStore
	holds     holdStore
	locks     lockStore
	leases    leaseStore
	xattrs    xattrStore
	paths     resolver
	contents  contentStore
	remover   remover
	trash     trash
	quotas    quotas
	registry  registryStore
}

func (s *State) newTxn() *txn {
	t := &txn{env: env{State: s, budget: s.workLimit}}
	e := &t.env
	t.jobs = jobQueue{env: e, runner: t}
	t.blocks = blockCache{env: e, jobs: &t.jobs}
	t.extents = extentStore{env: e, jobs: &t.jobs, blocks: &t.blocks}
	t.history = history{env: e, jobs: &t.jobs, extents: &t.extents}
	t.inodes = inodeCache{env: e, extents: &t.extents, history: &t.history, decoded: map[uint64]*inode{}}
	t.snapshots = snapshotIndex{env: e}
	t.tree = tree{env: e, jobs: &t.jobs, history: &t.history, inodes: &t.inodes, snapshots: &t.snapshots}
	t.history.later = laterAccess{&t.tree}
	t.sessions = sessionStore{env: e, jobs: &t.jobs}
	t.holds = holdStore{env: e, sessions: &t.sessions}
	t.locks = lockStore{env: e, sessions: &t.sessions}
	t.leases = leaseStore{env: e, blocks: &t.blocks, extents: &t.extents, inodes: &t.inodes, sessions: &t.sessions}
	t.xattrs = xattrStore{env: e, history: &t.history, inodes: &t.inodes}
	t.paths = resolver{env: e, inodes: &t.inodes, tree: &t.tree, holds: &t.holds}
	t.contents = contentStore{env: e, extents: &t.extents, inodes: &t.inodes, tree: &t.tree, xattrs: &t.xattrs}
	t.remover = remover{env: e, jobs: &t.jobs, extents: &t.extents, inodes: &t.inodes, tree: &t.tree, holds: &t.holds, leases: &t.leases, xattrs: &t.xattrs}
	t.trash = trash{env: e, jobs: &t.jobs, inodes: &t.inodes, tree: &t.tree, xattrs: &t.xattrs, paths: &t.paths, contents: &t.contents, remover: &t.remover}
	t.trash.deletions = deletionIndex{env: e, inodes: &t.inodes, tree: &t.tree, remover: &t.remover}
	t.quotas = quotas{env: e, inodes: &t.inodes, tree: &t.tree, trash: &t.trash}
	t.registry = registryStore{env: e}
	return t
}

// reuse forgets the last request.
func (t *txn) reuse() {
	t.session, t.caller, t.reply, t.budget = 0, caller{}, nil, t.workLimit
	t.footprint.reset()
	t.history.forget()
	t.inodes.trim()
}

// beginEdit readies the txn that all edits share.
func (s *State) beginEdit(now int64) *txn {
	if s.writer == nil {
		s.writer = s.newTxn()
	}
	s.edits++
	t := s.writer
	t.reuse()
	t.now = now
	t.blocks.reset()
	return t
}

// beginQuery returns a txn that the caller should put back in readers. The txn keeps the
// inodes that it decodes until the next edit, so later queries find their directories ready.
func (s *State) beginQuery() *txn {
	t, ok := s.readers.Get().(*txn)
	if !ok {
		t = s.newTxn()
	}
	t.inodes.dropIfOutdated()
	t.reuse()
	return t
}

// flush finishes what the trash and quotas need after a change, and writes the changed inodes and blocks to their tables.
func (t *txn) flush() {
	t.trash.thinGrown()
	t.trash.trimGrown()
	keptCounter{t}.update()
	t.noteChangedInodes()
	t.inodes.flush()
	t.blocks.flush()
}
