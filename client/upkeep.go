package client

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"syscall"
	"time"

	"dfs/internal/config"
	"dfs/internal/pki"
	"dfs/rpc"
)

// keepUp keeps the client able to reach a cluster of several machines, for years
// and unattended: it renews the certificate, and saves which certificates are
// revoked and where the namenodes are.
func (s *session) keepUp(ctx context.Context) {
	keys, certified := s.config.Keys.(*pki.Keys)
	if !certified {
		return
	}
	for {
		select {
		case <-s.informed:
		case <-time.After(time.Hour):
		case <-ctx.Done():
			return
		}
		cluster := s.cluster.Load()
		if cluster == nil {
			continue
		}
		err := errors.Join(keys.Revoke(cluster.Revoked), keys.KeepProofs(cluster.Proofs))
		if !cluster.Provisional {
			err = errors.Join(err, s.saveNamenodes(cluster.Namenodes), renew(ctx, keys, cluster.Namenodes))
		}
		if err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EROFS) {
			s.config.Logger.Warn("could not keep the client's certificate and file up to date", "error", err)
		}
		if s.config.OnNamenodes != nil && cluster.Provisional {
			s.config.OnNamenodes(s.withFiled(ctx, cluster.Namenodes))
		} else if s.config.OnNamenodes != nil {
			s.config.OnNamenodes(cluster.Namenodes)
		}
		s.remind(ctx, keys, cluster)
	}
}

func renew(ctx context.Context, keys *pki.Keys, namenodes []*rpc.Endpoint) error {
	if !keys.Due(time.Now()) {
		return nil
	}
	// Close waits for it: some certificates are only ever used by short commands.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), connectTimeout)
	defer cancel()
	return keys.Renew(ctx, rpc.Addresses(namenodes))
}

// filedNamenodes returns those that the client file names now. After a restore on
// a new machine, an admin's edit of it is the only word of where the cluster is.
func (s *session) filedNamenodes() []*rpc.Endpoint {
	if s.config.File == "" || s.config.Keys == nil {
		return nil
	}
	file, err := config.LoadCluster(s.config.File)
	if err != nil {
		return nil
	}
	return file.Endpoints()
}

func (s *session) saveNamenodes(namenodes []*rpc.Endpoint) error {
	if s.config.File == "" {
		return nil
	}
	file, err := config.LoadCluster(s.config.File)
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
