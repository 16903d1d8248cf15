package config

import "hash/crc32"

// SparePorts lists, best first, the ports for a server that cannot have its usual one. They are computed from
// its folder's path, so a restart gets the same port. They lie below those that Linux gives to outgoing connections.
func SparePorts(dir string) (ports []int) {
	const first, spares, tries = 20000, 10000, 100
	start := int(crc32.ChecksumIEEE([]byte(dir)) % spares)
	for try := range tries {
		ports = append(ports, first+(start+try)%spares)
	}
	return ports
}
