package nn

import "slices"

// ballot is what one namenode says of the state after an entry of the log.
type ballot struct {
	name  string
	voter bool
	able  bool   // it answers, and its version works out hashes
	hash  string // empty if it has given none for this entry
	// copied says that its state is a leader's image which no comparison has confirmed.
	copied bool
}

// ballots has a ballot for each member of the log.
type ballots []ballot

// majority returns the hash that is taken to be right, or "" if there is none. That is
// the hash of all the voters when nobody differs, or that of most voters, not counting
// copies. One voter alone does not outvote a checkpoint node.
func (all ballots) majority() string {
	voters := all.count(func(b ballot) bool { return b.voter })
	for _, candidate := range all {
		hash := candidate.hash
		if hash == "" {
			continue
		}
		unanimous := !all.differ() && all.count(func(b ballot) bool { return b.voter && b.hash == hash }) == voters
		witnesses := all.count(func(b ballot) bool { return b.voter && b.hash == hash && !b.copied })
		if unanimous || witnesses > max(voters/2, 1) {
			return hash
		}
	}
	return ""
}

// differ says whether any two hashes do.
func (all ballots) differ() bool {
	hashes := map[string]bool{}
	for _, b := range all {
		hashes[b.hash] = true
	}
	delete(hashes, "")
	return len(hashes) > 1
}

// awaited says whether a namenode that could give a hash has given none.
func (all ballots) awaited() bool {
	return slices.ContainsFunc(all, func(b ballot) bool { return b.able && b.hash == "" })
}

func (all ballots) count(matches func(ballot) bool) (n int) {
	for _, b := range all {
		if matches(b) {
			n++
		}
	}
	return n
}
