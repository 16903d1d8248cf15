package twin

import "fmt"

// Doubt is what a file may hold if its mount died: each byte, and the size, may have any value
// that it has had since the last fsync or close. Mapped pages are written back in no order.
type Doubt struct {
	Newest      []byte
	Replaced    []Piece // with zeros for what lay past the end
	Least, Most int     // sizes
}

// Piece is bytes that a file once had at an offset.
type Piece struct {
	Offset int
	Data   []byte
}

// Check returns an error unless the file may hold these contents.
func (d Doubt) Check(got []byte) error {
	if len(got) < d.Least || len(got) > d.Most {
		return fmt.Errorf("it has %d bytes, and has had only %d to %d since it was synced", len(got), d.Least, d.Most)
	}
	return d.checkBytes(got, 0)
}

// checkBytes returns an error unless the file may hold these bytes at an offset.
func (d Doubt) checkBytes(got []byte, offset int) error {
	newest := Piece{Data: make([]byte, offset+len(got))}
	copy(newest.Data, d.Newest)
	explained := make([]bool, len(got))
	for _, piece := range append(d.Replaced, newest) {
		for i, b := range piece.Data {
			if at := piece.Offset + i - offset; at >= 0 && at < len(got) && got[at] == b {
				explained[at] = true
			}
		}
	}
	for at, ok := range explained {
		if !ok {
			return fmt.Errorf("from offset %d it has %.16x, which it has not had since it was synced", offset+at, got[at:])
		}
	}
	return nil
}
