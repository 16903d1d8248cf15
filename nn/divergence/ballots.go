package divergence

import "slices"

// ballot is what one namenode says of the state after an entry of the log.
type ballot struct {
	name  string
	voter bool
	able  bool   // the namenode answers, and its version computes hashes
	hash  string // empty if it has given none for this entry
	// copied says that the namenode's state came from a leader's image, and no comparison has confirmed it.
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
		independent := all.count(func(b ballot) bool { return b.voter && b.hash == hash && !b.copied })
		if unanimous || independent > max(voters/2, 1) {
			return hash
		}
	}
	return ""
}

// differ says whether any two hashes differ.
func (all ballots) differ() bool {
	hashes := map[string]bool{}
	for _, b := range all {
		hashes[b.hash] = true
	}
	delete(hashes, "")
	return len(hashes) > 1
}

// incomplete says whether a namenode that could give a hash has given none.
func (all ballots) incomplete() bool {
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
