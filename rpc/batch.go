package rpc

const (
	// MaxSmallWrite bounds the data of a SmallWrite.
	MaxSmallWrite = 64 << 10
	// MaxBatchWrites bounds the writes of a WRITE_BATCH request.
	MaxBatchWrites = 256
)

// Packet returns the write's bytes with their checksums.
func (w *SmallWrite) Packet() *Packet {
	return &Packet{Offset: w.GetOffset(), Data: w.GetData(), Sums: w.GetSums(), Last: true}
}
