package nn

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"dfs/nn/editlog"
	"dfs/nn/editlog/store"
	"dfs/rpc"
)

// These work on the folder of a namenode that is not running.

// Rejoin has a namenode fetch the log from the leader when it next runs. A log
// that it had is kept under another name.
func Rejoin(config Config) error { return editlog.Rejoin(config.log(config.endpoint())) }

// Restore makes a namenode the only one of its cluster. Source is a backup, a
// dated image, or a namenode's folder, which may be this one's own.
func Restore(config Config, source string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	log := config.log(config.endpoint())
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return editlog.Salvage(log, filepath.Join(source, logFolder))
	}
	return editlog.Rebuild(log, file)
}

// VerifyBackup reads a backup to its end, and checks every checksum. Unlike a
// restore, it needs no memory for the namespace.
func VerifyBackup(backup io.Reader) error {
	if err := store.CheckImage(bufio.NewReader(backup)); err != nil {
		return fmt.Errorf("the backup is not whole: %w", err)
	}
	return nil
}

// Admitter certifies a public key, on an admin's terms.
type Admitter func(terms *rpc.Credential, publicKey []byte) (*rpc.Admission, error)

// Borrow runs a cluster's only namenode, which nobody can reach meanwhile, and calls
// use once it leads. By then the node has a certificate.
func Borrow(ctx context.Context, config Config, use func(*rpc.ClusterInfo, Admitter) error) error {
	s, err := newServer(config)
	if err != nil {
		return err
	}
	if err := s.openLog(config.endpoint()); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.serve(ctx, nil) })
	group.Go(func() error {
		defer stop()
		t, err := s.awaitLead(ctx, time.Minute)
		if err != nil {
			return err
		}
		return use(s.clusterInfo(), func(terms *rpc.Credential, publicKey []byte) (*rpc.Admission, error) {
			if err := t.enter(terms); err != nil {
				return nil, err
			}
			return t.certify(terms, publicKey)
		})
	})
	return group.Wait()
}
