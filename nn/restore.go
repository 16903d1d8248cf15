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
	"google.golang.org/protobuf/proto"

	"dfs/internal/pki"
	"dfs/nn/editlog"
	"dfs/nn/editlog/store"
	"dfs/rpc"
)

// These work on the folder of a namenode that is not running.

// Rejoin has a namenode fetch the log from the leader when it next runs. A log
// that it had is kept under another name.
func Rejoin(config Config) error { return editlog.Rejoin(config.log(config.endpoint())) }

// Restore makes a namenode the only one of its cluster. Source is a backup, a
// dated image, or a namenode's folder, which may be this one's own. The new log
// is unaccepted from its first moment: see acceptance.go.
func Restore(config Config, source string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	record, err := proto.Marshal(newRestore())
	if err != nil {
		return err
	}
	put := &rpc.PutRecord{Table: string(restores), Key: latestRestore, Value: record}
	mark, err := proto.Marshal(&rpc.Edit{Time: time.Now().UnixNano(), Op: &rpc.Edit_PutRecord{PutRecord: put}})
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

// Certify runs a cluster's only namenode, which nobody can reach meanwhile, until it has a
// certificate. It gives one to the admin too, if those keys have none or a revoked one.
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
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.serve(ctx, nil) })
	group.Go(func() error {
		defer stop()
		t, err := s.awaitLead(ctx, time.Minute)
		if err != nil {
			return err
		}
		cluster = s.clusterInfo()
		return t.certifyAdmin(admin, adminName)
	})
	err = group.Wait()
	return cluster, err
}

func (t *term) certifyAdmin(admin *pki.Keys, name string) error {
	t.registry.Lock()
	defer t.registry.Unlock()
	if held := admin.Credential(); held == nil || t.keys.IsRevoked(held.Id) {
		terms := &rpc.Credential{Role: string(rpc.RoleAdmin), Name: name}
		if err := t.enter(terms); err != nil {
			return err
		}
		if err := admin.Obtain(func(publicKey []byte) (*rpc.Admission, error) { return t.certify(terms, publicKey) }); err != nil {
			return err
		}
	}
	restore := restores.get(t.server, latestRestore)
	if restore == nil {
		return nil
	}
	restore.Admin = admin.Credential().Id
	return restores.put(t, latestRestore, restore)
}
