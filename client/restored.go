package client

import (
	"context"
	"maps"
	"net"
	"slices"

	"dfs/internal/pki"
	"dfs/rpc"
)

// remind tells the leader of revocations that its list lacks, as after a restore.
// It is tried again whenever the leader describes the cluster.
func (s *session) remind(ctx context.Context, keys *pki.Keys, cluster *rpc.ClusterInfo) {
	lost := keys.Revoked()
	for _, id := range cluster.Revoked {
		delete(lost, id)
	}
	if keys.Credential().GetRole() != string(rpc.RoleAdmin) {
		maps.DeleteFunc(lost, func(_ string, proof []byte) bool { return proof == nil }) // it would not be believed
	}
	if len(lost) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if _, err := rpc.NewTrustClient(leaderConn{s}).Remind(ctx, &rpc.Revocations{Certificates: lost}); err != nil {
		s.config.Logger.Debug("could not remind the leader of revocations", "error", err)
	}
}

// withFiled returns a provisional leader's namenodes, and then those of the client file, which
// may hold a newer log. A node must not link to one namenode twice, so other names of one are left out.
func (s *session) withFiled(ctx context.Context, namenodes []*rpc.Endpoint) []*rpc.Endpoint {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	var taken []string
	s.mu.Lock()
	if s.stream != nil {
		taken = append(taken, s.stream.namenode.endpoint.Address) // the leader, by the name that reached it
	}
	s.mu.Unlock()
	for _, namenode := range namenodes {
		taken = append(taken, aliases(ctx, namenode.Address)...)
	}
	all := slices.Clone(namenodes)
	for _, filed := range s.filedNamenodes() {
		names := aliases(ctx, filed.Address)
		if !slices.ContainsFunc(names, func(name string) bool { return slices.Contains(taken, name) }) {
			all = append(all, filed)
		}
		taken = append(taken, names...)
	}
	return all
}

// aliases returns an address, and the same with each IP address that its host has.
func aliases(ctx context.Context, address string) []string {
	names := []string{address}
	host, port, _ := net.SplitHostPort(address)
	ips, _ := net.DefaultResolver.LookupHost(ctx, host) // a host that is gone has none
	for _, ip := range ips {
		names = append(names, net.JoinHostPort(ip, port))
	}
	return names
}
