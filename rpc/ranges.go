package rpc

// The bounds of one READ_RANGES request.
const (
	MaxRanges     = 256
	MaxRangeBytes = 4 << 20 // of all its ranges together
)

// CheckRanges refuses the ranges of a READ_RANGES request if they are out of bounds.
func CheckRanges(ranges []*BlockRange) error {
	if len(ranges) > MaxRanges {
		return Errorf(Code_TOO_BIG, "a request may read %d ranges, not %d", MaxRanges, len(ranges))
	}
	room := uint64(MaxRangeBytes)
	for _, r := range ranges {
		if r.GetLength() > room {
			return Errorf(Code_TOO_BIG, "the ranges of a request may have %d bytes together", MaxRangeBytes)
		}
		if r.GetOffset()+r.GetLength() <= r.GetOffset() {
			return Errorf(Code_INVALID, "%d bytes at offset %d are not a range", r.GetLength(), r.GetOffset())
		}
		room -= r.GetLength()
	}
	return nil
}
