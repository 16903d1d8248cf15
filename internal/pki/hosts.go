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

// Hosts returns what HTTPS clients may call this machine's node at a host:port.
// Given an IP address, Hadoop's client looks up its name and checks for that.
func Hosts(address string) []string {
	host, _, _ := net.SplitHostPort(address)
	own, _ := os.Hostname()
	others := []string{own}
	if net.ParseIP(host) != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		names, _ := net.DefaultResolver.LookupAddr(ctx, host) // it need have none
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
