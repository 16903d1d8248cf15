package namespace

// A job is work of any size. The edit that calls for it does as much as its budget
// allows, which is usually all. The rest waits in the jobs table for Maintenance edits.
type jobKind uint8

const (
	sessionJob   jobKind = iota // of an ended session
	policyJob                   // of a file; its cursor is an offset
	branchJob                   // of a branch without references
	purgeJob                    // of a directory without a parent
	snapshotJob                 // of a deleted snapshot
	keptBlockJob                // of a block that lost its references while blocks were kept
)

// jobOrder has dead branches go before a applyPolicy, which would take their blocks for shared.
var jobOrder = []jobKind{sessionJob, branchJob, policyJob, purgeJob, snapshotJob, keptBlockJob}

func jobKey(kind jobKind, subject uint64) key { return idKey(uint64(kind)).id(subject) }

// jobRunner does jobs.
type jobRunner interface {
	// runJob works until the job is done or the budget is spent, and returns where to go on.
	// It makes progress with any budget above zero.
	runJob(kind jobKind, subject, cursor uint64) (next uint64, done bool)
}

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

func (q *jobQueue) postpone(kind jobKind, subject, cursor uint64) {
	q.setRow(jobs, jobKey(kind, subject), (*scalar)(&cursor))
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
