package rpc

// Expires returns when the last of the certificates does, or 0 if none is known.
func (c *IssuedCertificates) Expires() (latest int64) {
	for _, certificate := range c.GetCertificates() {
		latest = max(latest, certificate.Expires)
	}
	return latest
}

// Generation returns that of the newest authority among the certificates.
func (c *IssuedCertificates) Generation() (newest uint32) {
	for _, certificate := range c.GetCertificates() {
		newest = max(newest, certificate.Generation)
	}
	return newest
}
