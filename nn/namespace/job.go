package namespace

// jobKind is a kind of work that can be of any size. The edit that starts a job does as much
// of it as its budget allows, which is usually all. The rest waits in the jobs table for
// Maintenance edits. A job has a subject, which is an id, and a cursor that says where to go on.
type jobKind uint8

const (
	sessionJob    jobKind = iota // releases what an ended session had
	policyJob                    // applies a file's policy to its blocks; the cursor is an offset
	branchJob                    // frees a branch without references
	purgeJob                     // destroys a directory without a parent
	snapshotJob                  // releases the rows of a deleted snapshot
	keptBlockJob                 // frees a block that lost its references during KeepBlocks
	candidateJob                 // lists the files from before TrackCandidates; the cursor is an inode
	quotaIndexJob                // lists the quotas from level 1; the cursor is an inode
	trimJob                      // brings a quota's trash within the quota
	trashOrderJob                // drops a quota's outdated rows of trashOrder
)

// jobOrder is the order in which waiting jobs run. Unused branches are freed before a policy
// is applied, because their references would make a file's blocks look shared.
var jobOrder = []jobKind{sessionJob, branchJob, policyJob, purgeJob, quotaIndexJob, trimJob, snapshotJob, trashOrderJob, candidateJob, keptBlockJob}

func jobKey(kind jobKind, subject uint64) key { return idKey(uint64(kind)).id(subject) }

// jobRunner does jobs.
type jobRunner interface {
	// runJob works until the job is done or the budget is spent, and returns where to go on.
	// It makes progress with any budget above zero.
	runJob(kind jobKind, subject, cursor uint64) (next uint64, done bool)
}

// jobQueue starts jobs, and stores those that are not finished. There is at most one job of
// a kind for each subject.
type jobQueue struct {
	*env

	runner jobRunner
}

func (q *jobQueue) has(kind jobKind, subject uint64) bool {
	_, ok := q.tables[jobs].Get(jobKey(kind, subject))
	return ok
}

// start does a job, or as much of it as the budget allows.
func (q *jobQueue) start(kind jobKind, subject, cursor uint64) {
	var pending scalar
	if q.getRow(jobs, jobKey(kind, subject), &pending) {
		cursor = min(cursor, uint64(pending))
		q.tables[jobs].Delete(jobKey(kind, subject))
	}
	done := false
	if q.budget > 0 {
		cursor, done = q.runner.runJob(kind, subject, cursor)
	}
	if !done {
		q.postpone(kind, subject, cursor)
	}
}

// postpone leaves a job for a later Maintenance edit.
func (q *jobQueue) postpone(kind jobKind, subject, cursor uint64) {
	q.setRow(jobs, jobKey(kind, subject), (*scalar)(&cursor))
}

// nextJob returns the first waiting job that can run now.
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
