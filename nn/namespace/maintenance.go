package namespace

// MaintenanceDue says whether a Maintenance edit would have work. Things count as expired by the time now.
func (s *State) MaintenanceDue(now int64) bool {
	_, _, _, job := s.nextJob()
	_, registryRecord := s.dueRecord(now)
	_, deletion := s.dueDeletion(now)
	_, postdated := s.postdatedDeletion()
	_, series := s.dueSeries(now)
	_, note := s.dueNote(now)
	return job || registryRecord || deletion || postdated || series || note
}

// maintain is the Maintenance edit. It runs jobs and expires things until its budget is spent.
func (t *txn) maintain() {
	for now := t.expiryTime(t.now); t.budget > 0; t.budget-- {
		if k, ok := t.dueRecord(now); ok {
			t.registry.remove(k)
		} else if kind, subject, cursor, ok := t.nextJob(); ok {
			t.jobs.start(kind, subject, uint64(cursor))
		} else if id, ok := t.dueDeletion(now); ok {
			t.trash.deletions.expire(id)
		} else if id, ok := t.postdatedDeletion(); ok {
			t.trash.deletions.redate(id)
		} else if k, ok := t.dueSeries(now); ok {
			t.trash.forgetSeries(k)
		} else if k, ok := t.dueNote(now); ok {
			t.tables[expiredEarly].Delete(k)
		} else {
			return
		}
	}
}

// runJob passes a job to the part that does it.
func (t *txn) runJob(kind jobKind, subject, cursor uint64) (next uint64, done bool) {
	switch kind {
	case sessionJob:
		done = t.clearSession(subject)
	case policyJob:
		done = t.applyPolicy(subject, &cursor)
	case branchJob:
		done = t.extents.freeBranch(subject)
	case purgeJob:
		done = t.remover.purge(subject)
	case snapshotJob:
		done = t.history.releaseSnapshot(subject)
	case keptBlockJob:
		done = t.blocks.freeKept(subject)
	case candidateJob:
		done = t.listOldCandidates(&cursor)
	case quotaIndexJob:
		done = t.scanQuotas(&cursor, t.indexQuota)
	case trimJob:
		done = t.trash.trim(subject)
	case trashOrderJob:
		done = t.trash.cleanOrder(subject, &cursor)
	}
	return cursor, done
}
