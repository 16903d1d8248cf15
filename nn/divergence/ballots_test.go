package divergence

import (
	"strings"
	"testing"
)

func TestWhichHashIsTheMajoritys(t *testing.T) {
	// A ballot is its hash, or - for none; then ' for a copy, and * for a checkpoint node.
	for votes, want := range map[string]string{
		"a a a": "a", "b a a": "a", "a a -": "a", "a a' a'": "a", "a a b'": "a", "a a - b*": "a", "a a*": "a", "b b a a a": "a",
		"a b -": "", "a b c": "", "a - -": "", "- - -": "", "a b": "", "a b*": "", "a a' b": "", "a a' -": "", "a b a*": "", "a a b b -": "",
	} {
		var all ballots
		for vote := range strings.FieldsSeq(votes) {
			all = append(all, ballot{hash: strings.Trim(vote, "-'*"), copied: strings.Contains(vote, "'"), voter: !strings.Contains(vote, "*")})
		}
		if got := all.majority(); got != want {
			t.Errorf("%s: got %q, want %q", votes, got, want)
		}
	}
}
