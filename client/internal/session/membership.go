package session

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"maps"
	"net"
	"slices"
	"syscall"
	"time"

	"dfs/internal/config"
	"dfs/internal/pki"
	"dfs/internal/wake"
	"dfs/rpc"
)

// membership keeps a client that has a certificate able to reach its cluster, for years
// and unattended. It renews the certificate, and saves which certificates are revoked
// and where the namenodes are.
type membership struct {
	config  *Config
	session interface {
		leaderSource
		Cluster() *rpc.ClusterInfo
	}
	changed wake.Signal // raised when the leader describes the cluster
	// unlisted is the fingerprint of the certificate that was held while the cluster was below
	// pki.RotationLevel. The namenodes do not list it, so it would not outlast a rotation.
	unlisted []byte
}

// mustReplaceUnlisted says that the level has risen, and the certificate is still one from before.
func (m *membership) mustReplaceUnlisted(keys *pki.Keys, cluster *rpc.ClusterInfo) bool {
	return m.unlisted != nil && rpc.Level(cluster.GetLevel()) >= pki.RotationLevel && bytes.Equal(m.unlisted, keys.Certificate().GetFingerprint())
}

// run returns when ctx ends, or at once if the client has no certificate.
func (m *membership) run(ctx context.Context) {
	keys, certified := m.config.Keys.(*pki.Keys)
	if !certified {
		return
	}
	for {
		pause := time.Hour
		if keys.Outdated() || m.mustReplaceUnlisted(keys, m.session.Cluster()) { // the certificate may soon be refused
			pause = time.Second
		}
		select {
		case <-m.changed:
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		if cluster := m.session.Cluster(); cluster != nil {
			m.update(ctx, keys, cluster)
		}
	}
}

func (m *membership) update(ctx context.Context, keys *pki.Keys, cluster *rpc.ClusterInfo) {
	err := errors.Join(keys.Revoke(cluster.Revoked), keys.KeepProofs(cluster.Proofs))
	if !cluster.Provisional {
		keys.NoteAuthority(cluster.Authority)
		err = errors.Join(err, m.saveNamenodes(cluster.Namenodes), m.renewCertificate(ctx, keys, cluster))
		err = errors.Join(err, keys.Retire(cluster.RetiredAuthorities))
	}
	if err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EROFS) {
		m.config.Logger.Warn("could not keep the client's certificate and file up to date", "error", err)
	}
	switch {
	case m.config.OnNamenodes == nil:
	case cluster.Provisional:
		m.config.OnNamenodes(m.addNamenodesInFile(ctx, cluster.Namenodes))
	default:
		m.config.OnNamenodes(cluster.Namenodes)
	}
	m.reportLostRevocations(ctx, keys, cluster)
}

func (m *membership) renewCertificate(ctx context.Context, keys *pki.Keys, cluster *rpc.ClusterInfo) error {
	if keys.Credential().GetRole() == string(rpc.RoleNamenode) { // which renews its own
		return nil
	}
	if rpc.Level(cluster.Level) < pki.RotationLevel {
		defer func() { m.unlisted = keys.Certificate().GetFingerprint() }()
	}
	if !keys.Due(time.Now()) && !m.mustReplaceUnlisted(keys, cluster) {
		return nil
	}
	// Close waits for the renewal, because some certificates are only ever used by short commands.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ConnectTimeout)
	defer cancel()
	return keys.Renew(ctx, rpc.Addresses(cluster.Namenodes))
}

// namenodesInFile returns the namenodes that the client file names now. After a restore
// on a new machine, only an admin's edit of that file says where the cluster is.
func (c *Config) namenodesInFile() []*rpc.Endpoint {
	if c.ClientFile == "" || c.Keys == nil {
		return nil
	}
	file, err := config.LoadCluster(c.ClientFile)
	if err != nil {
		return nil
	}
	return file.Endpoints()
}

func (m *membership) saveNamenodes(namenodes []*rpc.Endpoint) error {
	if m.config.ClientFile == "" {
		return nil
	}
	file, err := config.LoadCluster(m.config.ClientFile)
	addresses := rpc.Addresses(namenodes)
	if err != nil || slices.Equal(rpc.Addresses(file.Endpoints()), addresses) {
		return err
	}
	file.Namenodes = nil
	for _, address := range addresses {
		file.Namenodes = append(file.Namenodes, config.Namenode{Address: address})
	}
	return file.Save(file.Path)
}

// reportLostRevocations tells the leader of revocations that its list lacks, as after
// a restore. After a failure it is tried again when the leader next describes the cluster.
func (m *membership) reportLostRevocations(ctx context.Context, keys *pki.Keys, cluster *rpc.ClusterInfo) {
	lost := keys.Revoked()
	for _, id := range cluster.Revoked {
		delete(lost, id)
	}
	if keys.Credential().GetRole() != string(rpc.RoleAdmin) { // only an admin is believed without proof
		maps.DeleteFunc(lost, func(_ string, proof []byte) bool { return proof == nil })
	}
	if len(lost) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, ConnectTimeout)
	defer cancel()
	if _, err := rpc.NewTrustClient(leaderConn{m.session}).Remind(ctx, &rpc.Revocations{Certificates: lost}); err != nil {
		m.config.Logger.Debug("could not remind the leader of revocations", "error", err)
	}
}

// addNamenodesInFile returns a provisional leader's namenodes, followed by those of the client
// file, which may hold a newer log. A datanode must not connect to one namenode twice, so
// other addresses of the same namenode are left out.
func (m *membership) addNamenodesInFile(ctx context.Context, namenodes []*rpc.Endpoint) []*rpc.Endpoint {
	ctx, cancel := context.WithTimeout(ctx, ConnectTimeout)
	defer cancel()
	var seen []string
	if leader := m.session.currentLeader(); leader != nil {
		seen = append(seen, leader.endpoint.Address) // the address at which the leader was reached
	}
	for _, namenode := range namenodes {
		seen = append(seen, aliases(ctx, namenode.Address)...)
	}
	all := slices.Clone(namenodes)
	for _, endpoint := range m.config.namenodesInFile() {
		names := aliases(ctx, endpoint.Address)
		if !slices.ContainsFunc(names, func(name string) bool { return slices.Contains(seen, name) }) {
			all = append(all, endpoint)
		}
		seen = append(seen, names...)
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
