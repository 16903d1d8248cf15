package namespace

// A job is work of any size. The edit that calls for it does as much as its budget
// allows, which is usually all. The rest waits in the jobs table for Maintenance edits.
type jobKind uint8

const (
	sessionJob   jobKind = iota // of an ended session
	retargetJob                 // of a file; its cursor is an offset
	branchJob                   // of a branch without references
	purgeJob                    // of a directory without a parent
	unpinJob                    // of a deleted snapshot
	keptBlockJob                // of a block that lost its references while blocks were kept
)

// jobOrder has dead branches go before a retarget, which would take their blocks for shared.
var jobOrder = []jobKind{sessionJob, branchJob, retargetJob, purgeJob, unpinJob, keptBlockJob}

func jobKey(kind jobKind, subject uint64) key { return idKey(uint64(kind)).id(subject) }

func (t *txn) hasJob(kind jobKind, subject uint64) bool {
	_, ok := t.tables[jobs].Get(jobKey(kind, subject))
	return ok
}

// startJob does a job, or as much of it as the budget allows.
func (t *txn) startJob(kind jobKind, subject, cursor uint64) {
	var pending scalar
	if t.get(jobs, jobKey(kind, subject), &pending) {
		cursor = min(cursor, uint64(pending))
		t.tables[jobs].Delete(jobKey(kind, subject))
	}
	if t.budget <= 0 || !t.work(kind, subject, &cursor) {
		t.postpone(kind, subject, cursor)
	}
}

func (t *txn) postpone(kind jobKind, subject, cursor uint64) {
	t.set(jobs, jobKey(kind, subject), (*scalar)(&cursor))
}

// work gets somewhere with any budget above zero.
func (t *txn) work(kind jobKind, subject uint64, cursor *uint64) (done bool) {
	switch kind {
	case sessionJob:
		return t.clearSession(subject)
	case retargetJob:
		return t.retarget(subject, cursor)
	case branchJob:
		return t.freeBranch(subject)
	case purgeJob:
		return t.purge(subject)
	case unpinJob:
		return t.unpin(subject)
	default:
		return t.freeKeptBlock(subject)
	}
}

func (s *State) nextJob() (kind jobKind, subject uint64, cursor scalar, ok bool) {
	for _, kind := range jobOrder {
		if k, data, ok := s.first(jobs, idKey(uint64(kind))); ok {
			subject, _ = k.cutID()
			c := reader(data)
			cursor.code(&c)
			return kind, subject, cursor, kind != keptBlockJob || !s.keepBlocks
		}
	}
	return 0, 0, 0, false
}

// MaintenanceDue says whether a Maintenance edit would have work, if things expired by that time.
func (s *State) MaintenanceDue(now int64) bool {
	_, _, _, job := s.nextJob()
	_, fact := s.dueFact(now)
	_, deletion := s.dueDeletion(now)
	_, postdated := s.postdatedDeletion()
	return job || fact || deletion || postdated
}

func (t *txn) chores() {
	for now := t.expiryTime(t.now); t.budget > 0; t.budget-- {
		if k, ok := t.dueFact(now); ok {
			t.dropFact(k)
		} else if kind, subject, cursor, ok := t.nextJob(); ok {
			t.startJob(kind, subject, uint64(cursor))
		} else if id, ok := t.dueDeletion(now); ok {
			t.expireDeletion(id)
		} else if id, ok := t.postdatedDeletion(); ok {
			t.redateDeletion(id)
		} else {
			return
		}
	}
}
