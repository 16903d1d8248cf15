package pki

import (
	"context"
	"net"
	"os"
	"slices"
	"strings"
	"time"
)

// maxHosts bounds the names in a certificate.
const maxHosts = 16

// Hosts returns the names by which HTTPS clients may reach the node at a host:port of this machine.
// Given an IP address, Hadoop's client looks up its name and checks for that.
func Hosts(address string) []string {
	host, _, _ := net.SplitHostPort(address)
	own, _ := os.Hostname()
	others := []string{own}
	if net.ParseIP(host) != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		names, _ := net.DefaultResolver.LookupAddr(ctx, host) // an address without a name is no fault
		others = append(others, names...)
	}
	hosts := []string{host}
	for _, name := range others {
		if name = strings.TrimSuffix(name, "."); hostPattern.MatchString(name) && !slices.Contains(hosts, name) {
			hosts = append(hosts, name)
		}
	}
	return hosts[:min(len(hosts), maxHosts)]
}
