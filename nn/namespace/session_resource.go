package namespace

// resourceKind is something that a session has on an inode, and loses when it ends.
type resourceKind uint8

const (
	leaseResource resourceKind = iota
	lockResource
	holdResource
)

func resourceKey(session uint64, kind resourceKind, on inodeAt) key {
	return sessionKey(session).id(uint64(kind)).id(on.inode).id(uint64(on.snapshot))
}

func (ss *sessionStore) addResource(kind resourceKind, on inodeAt) {
	ss.tables[sessionResources].Set(resourceKey(ss.session, kind, on), nil)
}

func (ss *sessionStore) dropResource(session uint64, kind resourceKind, on inodeAt) {
	ss.tables[sessionResources].Delete(resourceKey(session, kind, on))
}

// clearSession is the job that releases the resources and drops the replies of an ended session.
func (t *txn) clearSession(id uint64) (done bool) {
	for t.spend() {
		if k, _, ok := t.first(sessionResources, sessionKey(id)); ok {
			t.releaseResource(id, k)
		} else if k, _, ok := t.first(replies, sessionKey(id)); ok {
			t.tables[replies].Delete(append(sessionKey(id), k...))
		} else {
			return true
		}
	}
	return false
}

func (t *txn) releaseResource(session uint64, k key) {
	kind, k := k.cutID()
	inode, k := k.cutID()
	snapshot, _ := k.cutID()
	switch resourceKind(kind) {
	case leaseResource:
		t.leases.end(inode)
	case lockResource:
		t.locks.dropAll(session, inodeAt{inode, uint32(snapshot)})
	case holdResource:
		t.letGo(session, inode)
	}
}
