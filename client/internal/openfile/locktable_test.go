package openfile

import (
	"os"
	"testing"

	"dfs/internal/require"
	"dfs/rpc"
)

func TestALostFlockFailsOtherWritersUntilItIsCleared(t *testing.T) {
	var locks lockTable
	holder, reader, writer := new(Descriptor), new(Descriptor), &Descriptor{options: Options{Flag: os.O_WRONLY}}
	flock := &rpc.Lock{Kind: rpc.Lock_EXCLUSIVE, Flock: true}
	expect := func(d *Descriptor, current, want uint64, code rpc.Code) {
		t.Helper()
		id, err := locks.sessionOf(d, current)
		require.Code(t, err, code)
		if id != want {
			t.Errorf("it depends on session %d, want %d", id, want)
		}
	}
	locks.noteLock(flock, holder, 7, 7)
	expect(writer, 7, 7, rpc.Code_OK)
	expect(reader, 7, 0, rpc.Code_OK)

	expect(writer, 8, 0, rpc.Code_SESSION_EXPIRED)
	expect(reader, 8, 0, rpc.Code_OK)
	locks.noteUnlock(flock, 8)
	expect(writer, 8, 0, rpc.Code_OK)
	expect(holder, 8, 0, rpc.Code_SESSION_EXPIRED)
}

func TestALockWithAnUnknownOutcomeIsClearedButNotReliedOn(t *testing.T) {
	var locks lockTable
	d, lock := new(Descriptor), &rpc.Lock{Kind: rpc.Lock_SHARED, Owner: 3, End: 9}
	locks.noteLock(lock, d, 0, 7)
	_, err := locks.sessionOf(d, 8)
	require.OK(t, err)
	if owners := locks.ownersSetBy(d); len(owners) != 1 || !locks.noteUnlock(owners[0].unlockAll(), 8) {
		t.Errorf("a close would not clear the lock: %v", owners)
	}
}
