// Package filelock has the rules of fcntl and flock locks. The namenode applies them to all
// the locks of a file, and a client to its own while the namenode has left them to it.
package filelock

import (
	"math"

	"dfs/rpc"
)

// Max bounds the locked ranges of one file.
const Max = 4096

// Lock is a locked range, from Start to End inclusive.
type Lock struct {
	Owner
	Start, End uint64
	Exclusive  bool
	PID        uint32
}

// Owner is who has a lock. A Scope other than rpc.Lock_OWNER stands for the whole session.
type Owner struct {
	Session, ID uint64
	Flock       bool
	Scope       rpc.Lock_Scope
}

// From returns the lock that a request of a session asks for, or the range that it unlocks.
func From(session uint64, asked *rpc.Lock) Lock {
	l := Lock{Owner{session, asked.GetOwner(), asked.GetFlock(), asked.GetScope()}, asked.GetStart(), asked.GetEnd(), asked.GetKind() == rpc.Lock_EXCLUSIVE, asked.GetPid()}
	if l.Flock {
		l.Start, l.End = 0, math.MaxUint64
	}
	return l
}

// Export describes a lock to others, and so leaves out its owner.
func (l Lock) Export() *rpc.Lock {
	exported := &rpc.Lock{Kind: rpc.Lock_SHARED, Start: l.Start, End: l.End, Pid: l.PID, Flock: l.Flock, Scope: l.Scope}
	if l.Exclusive {
		exported.Kind = rpc.Lock_EXCLUSIVE
	}
	return exported
}

// IsSessionWide says that the lock covers the file for a whole session.
func (l Lock) IsSessionWide() bool { return l.Scope != rpc.Lock_OWNER }

// Overlaps says whether two locks are of one family, and share a byte.
func (l Lock) Overlaps(other Lock) bool {
	return l.Flock == other.Flock && l.Start <= other.End && other.Start <= l.End
}

// Blocks says whether the lock prevents another from being taken.
func (l Lock) Blocks(want Lock) bool {
	if l.Session == want.Session && (l.IsSessionWide() || want.IsSessionWide()) {
		return false
	}
	return l.Overlaps(want) && l.Owner != want.Owner && (l.Exclusive || want.Exclusive)
}

// List is some locks of one file. Two ranges of one owner never overlap, and are
// adjacent only if one is exclusive and the other is not.
type List []Lock

// Without returns the locks, with a range cut out of those that have the same owner.
func (locks List) Without(cut Lock) (rest List) {
	for _, l := range locks {
		if l.Owner != cut.Owner || l.End < cut.Start || cut.End < l.Start {
			rest = append(rest, l)
			continue
		}
		if l.Start < cut.Start {
			before := l
			before.End = cut.Start - 1
			rest = append(rest, before)
		}
		if l.End > cut.End {
			after := l
			after.Start = cut.End + 1
			rest = append(rest, after)
		}
	}
	return rest
}

// With returns the locks after one is set. It replaces what its owner had in that
// range, and is joined to the owner's adjacent locks of the same kind.
func (locks List) With(added Lock) (all List) {
	for _, l := range locks.Without(added) {
		alike := l.Owner == added.Owner && l.Exclusive == added.Exclusive
		switch {
		case alike && l.End < added.Start && l.End+1 == added.Start:
			added.Start = l.Start
		case alike && added.End < l.Start && added.End+1 == l.Start:
			added.End = l.End
		default:
			all = append(all, l)
		}
	}
	return append(all, added)
}

// TooMany is the error for a lock past Max.
func TooMany(inode uint64) *rpc.Error {
	return rpc.Errorf(rpc.Code_NO_SPACE, "inode %d has %d locked ranges, the most allowed", inode, Max)
}

// Taken is the error for a lock that another is in the way of.
func Taken(inode uint64, other *rpc.Lock) *rpc.Error {
	return rpc.Errorf(rpc.Code_LOCKED, "process %d has a lock on inode %d", other.Pid, inode)
}
