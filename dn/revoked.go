package dn

import (
	"bytes"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"dfs/internal/disk"
	"dfs/internal/pki"
	"dfs/rpc"
)

// The file "revoked-tokens" is this line, and then an rpc.Revocations. It needs no
// checksum, as the namenode checks each record's proof.
const revokedTokensFormat = "dfs revoked-tokens 1\n"

// revokedTokens keeps the leaders' records of revoked bearer tokens. A namenode that
// is restored from a backup gets them back when this datanode registers.
type revokedTokens struct {
	files  disk.FS
	path   string
	logger *slog.Logger

	mu      sync.Mutex                    // guards the fields below
	records map[uint32]*rpc.RevokedTokens // by uid
	saving  disk.Timed                    // the folder may be on a hung disk
}

// openRevokedTokens starts empty if the file is damaged: the next leader sends every record.
func openRevokedTokens(files disk.FS, dir string, logger *slog.Logger) (*revokedTokens, error) {
	r := &revokedTokens{files: files, path: filepath.Join(dir, "revoked-tokens"), logger: logger, records: map[uint32]*rpc.RevokedTokens{}}
	data, err := disk.ReadFile(files, r.path)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	}
	data, known := bytes.CutPrefix(data, []byte(revokedTokensFormat))
	if !known && bytes.HasPrefix(data, []byte("dfs revoked-tokens ")) {
		return nil, rpc.Errorf(rpc.Code_UNSUPPORTED, "%s has a newer format than this program knows: run a newer dfs", r.path)
	}
	saved := new(rpc.Revocations)
	if err != nil || !known || proto.Unmarshal(data, saved) != nil {
		logger.Warn("a file is damaged, and will be written again", "file", r.path)
	}
	for _, record := range saved.Tokens {
		r.records[record.Uid] = record
	}
	return r, nil
}

func (r *revokedTokens) all() []*rpc.RevokedTokens {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.records))
}

// keep saves records from the newest leader. They replace the ones here, because the
// registration has told that leader of those.
func (r *revokedTokens) keep(records []*rpc.RevokedTokens) {
	r.mu.Lock()
	defer r.mu.Unlock()
	changed := false
	for _, record := range records {
		changed = changed || !proto.Equal(record, r.records[record.Uid])
		r.records[record.Uid] = record
	}
	if !changed {
		return
	}
	data, err := proto.MarshalOptions{}.MarshalAppend([]byte(revokedTokensFormat), &rpc.Revocations{Tokens: slices.Collect(maps.Values(r.records))})
	if err == nil {
		err = r.saving.Do(func() error { return disk.WriteFile(r.files, r.path, data) })
	}
	if err != nil {
		r.logger.Warn("cannot save the list of revoked tokens", "error", err)
	}
}

// revocations returns all that this datanode remembers to be revoked.
func (n *node) revocations() *rpc.Revocations {
	remembered := &rpc.Revocations{Tokens: n.cluster.revokedTokens.all()}
	if keys, certified := n.config.Keys.(*pki.Keys); certified {
		remembered.Certificates = keys.Revoked()
	}
	return remembered
}
