package rpc

import (
	"os"
	"slices"
	"strings"
	sync "sync"
)

// SocketPrefix starts the name of each Unix socket. These are abstract: they have no path that could be too long, stale or
// inside a private folder. They have no permissions either, so each end asks the
// kernel who the other is.
const SocketPrefix = "@dfs/"

// Machine names the reach of this process's abstract sockets: one network
// namespace of one running kernel.
var Machine = sync.OnceValue(func() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	network, _ := os.Readlink("/proc/self/ns/net")
	return strings.TrimSpace(string(boot)) + "/" + network
})

// Describe returns the endpoint for a message.
func (e *Endpoint) Describe() string {
	if e.GetAddress() != "" {
		return e.Address
	}
	return SocketPrefix + e.GetSocket()
}

// Addresses returns those of the endpoints, sorted.
func Addresses(endpoints []*Endpoint) []string {
	var addresses []string
	for _, endpoint := range endpoints {
		addresses = append(addresses, endpoint.GetAddress())
	}
	slices.Sort(addresses)
	return addresses
}
