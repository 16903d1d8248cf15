package twin

import "testing"

func TestDoubtAllowsOnlyWhatTheFileHasHeld(t *testing.T) {
	// The file was "abcd". Then "XY" was written at 1, and it was cut to three bytes.
	doubt := Doubt{Newest: []byte("aXY"), Replaced: []Piece{{1, []byte("bc")}, {3, []byte("d")}}, Least: 3, Most: 4}
	for contents, allowed := range map[string]bool{
		"abcd": true, "aXY": true, "abYd": true,
		"ab": false, "abcd\x00": false, "aYX": false, "\x00XY": false,
	} {
		if err := doubt.Check([]byte(contents)); (err == nil) != allowed {
			t.Errorf("%q gave %v", contents, err)
		}
	}
}
