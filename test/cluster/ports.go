package cluster

import (
	"net"
	"sync"
	"testing"

	"dfs/internal/require"
)

// heldPorts keeps the listeners from being collected, and so closed.
var heldPorts sync.Map

// holdUsualPorts makes nodes and gateways take the ports that follow from their folders. The
// usual ones would pass from a killed node to another test's, which would then
// get its requests. It fails, harmlessly, while another process holds them.
func holdUsualPorts() {
	for _, address := range []string{"127.0.0.1:9870", "127.0.0.1:9864", "127.0.0.1:8020"} {
		if listener, err := net.Listen("tcp", address); err == nil {
			heldPorts.Store(address, listener)
		}
	}
}

// FreeAddress returns an address on loopback that nothing listened on a moment ago.
func FreeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.OK(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// Loopbacks returns 127.0.0.1, and ::1 unless the machine has IPv6 turned off.
func Loopbacks(t testing.TB) []net.IP {
	addresses, err := net.InterfaceAddrs()
	require.OK(t, err)
	found := []net.IP{net.IPv4(127, 0, 0, 1)}
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.Equal(net.IPv6loopback) {
			found = append(found, net.IPv6loopback)
		}
	}
	return found
}
