package rpc

// The bounds of one READ_RANGES or SUM_RANGES request.
const (
	MaxRanges      = 256
	MaxRangeBytes  = 4 << 20 // of all its ranges together
	MaxSummedBytes = 2 << 30 // the same for SUM_RANGES
)

// CheckRanges refuses the ranges of a request if they are out of bounds.
func CheckRanges(ranges []*BlockRange, maxBytes uint64) error {
	if len(ranges) > MaxRanges {
		return Errorf(Code_TOO_BIG, "a request may read %d ranges, not %d", MaxRanges, len(ranges))
	}
	room := maxBytes
	for _, r := range ranges {
		if r.GetLength() > room {
			return Errorf(Code_TOO_BIG, "the ranges of a request may have %d bytes together", maxBytes)
		}
		if r.GetOffset()+r.GetLength() <= r.GetOffset() {
			return Errorf(Code_INVALID, "%d bytes at offset %d are not a range", r.GetLength(), r.GetOffset())
		}
		room -= r.GetLength()
	}
	return nil
}
