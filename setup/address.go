package setup

import (
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"

	"dfs/rpc"
)

// ports are Hadoop's own, which firewalls may know already.
var ports = map[rpc.Role]string{rpc.RoleNamenode: "9820", rpc.RoleDatanode: "9866"}

// withPort gives an address the role's port, unless it has one.
func withPort(address string, role rpc.Role) string {
	if _, _, err := net.SplitHostPort(address); err == nil {
		return address
	}
	return net.JoinHostPort(strings.Trim(address, "[]"), ports[role])
}

// ownAddress returns the address from which this machine would call the namenodes.
// If there is no route to one, it returns the machine's only address.
func ownAddress(namenodes []string) (string, error) {
	for _, namenode := range namenodes {
		// This only asks the kernel for a route: nothing is sent.
		if conn, err := net.Dial("udp", namenode); err == nil {
			ip := conn.LocalAddr().(*net.UDPAddr).IP
			_ = conn.Close()
			if !ip.IsLoopback() {
				return ip.String(), nil
			}
		}
	}
	addresses, err := net.InterfaceAddrs()
	if err != nil {
		return "", err
	}
	var usable []string
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			usable = append(usable, network.IP.String())
		}
	}
	switch len(usable) {
	case 0:
		return "", errors.New("this machine has no network address: say how others will reach it with --address")
	case 1:
		return usable[0], nil
	}
	return "", fmt.Errorf("this machine has the addresses %s: say which one others should use, or its name, with --address", strings.Join(usable, ", "))
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

func hostName() string {
	name, _ := os.Hostname()
	return strings.TrimLeft(notInName.ReplaceAllString(name, "-"), "._-")
}

// defaultName names a node or a mount after its machine, and an admin after the account too.
func defaultName(role rpc.Role) string {
	name, _, _ := strings.Cut(hostName(), ".")
	if role == rpc.RoleAdmin {
		account := rpc.LocalUser(uint32(os.Geteuid()), uint32(os.Getegid())).Name
		name = notInName.ReplaceAllString(account, "_") + "@" + name
	}
	return name[:min(len(name), 63)]
}
