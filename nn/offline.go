package nn

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"dfs/internal/parallel"
	"dfs/internal/pki"
	"dfs/nn/editlog"
	"dfs/nn/editlog/store"
	"dfs/nn/restore"
	"dfs/rpc"
)

// The functions of this file work on the folder of a namenode that is not running.

// Rejoin has a namenode fetch the log from the leader when it next runs. A log
// that it had is kept under another name.
func Rejoin(config Config) error { return editlog.Rejoin(config.log(config.endpoint())) }

// Restore makes a namenode the only one of its cluster. Source is a backup, a
// dated image, or a namenode's folder, which may be this one's own. The new log
// is unaccepted from its first moment: see package restore.
func Restore(config Config, source string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	mark, err := restore.MarkEdit()
	if err != nil {
		return err
	}
	log := config.log(config.endpoint())
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return editlog.Salvage(log, filepath.Join(source, logFolder), mark)
	}
	return editlog.Rebuild(log, file, mark)
}

// VerifyBackup reads a backup to its end, and checks every checksum. Unlike a
// restore, it needs no memory for the namespace.
func VerifyBackup(backup io.Reader) error {
	if err := store.CheckImage(bufio.NewReader(backup)); err != nil {
		return fmt.Errorf("the backup is not whole: %w", err)
	}
	return nil
}

// Certify runs a cluster's only namenode, without listening, until it has a certificate.
// It gives one to the admin too, if the admin's keys have none or a revoked one.
func Certify(ctx context.Context, config Config, admin *pki.Keys, adminName string) (cluster *rpc.ClusterInfo, err error) {
	s, err := newServer(config)
	if err != nil {
		return nil, err
	}
	if err := s.openLog(config.endpoint()); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := parallel.WithContext(ctx)
	group.Go(func() error { return s.serve(ctx, nil) })
	group.Go(func() error {
		defer stop()
		t, err := s.awaitLead(ctx, time.Minute)
		if err != nil {
			return err
		}
		cluster = s.trust.ClusterInfo()
		return t.trust.CertifyAdmin(admin, adminName)
	})
	err = group.Wait()
	return cluster, err
}
