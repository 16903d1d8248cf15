package rpc

// Add adds another amount, which may be nil.
func (a *Amount) Add(other *Amount) {
	a.Files += other.GetFiles()
	a.Bytes += other.GetBytes()
}
