package webhdfs

import (
	"errors"
	"fmt"
	"strconv"

	"dfs/client"
	"dfs/gateway/hadoop"
	"dfs/rpc"
)

// batchSize is how many entries LISTSTATUS_BATCH gives, as in HDFS.
const batchSize = 1000

type fileStatus struct {
	Accessed      int64     `json:"accessTime"`
	HasACL        bool      `json:"aclBit,omitempty"`
	BlockSize     uint64    `json:"blockSize"`
	Children      uint64    `json:"childrenNum"`
	Coded         bool      `json:"ecBit,omitempty"`
	CodingName    string    `json:"ecPolicy,omitempty"`
	Coding        *ecPolicy `json:"ecPolicyObj,omitempty"`
	ID            uint64    `json:"fileId"`
	Group         string    `json:"group"`
	Length        uint64    `json:"length"`
	Modified      int64     `json:"modificationTime"`
	Owner         string    `json:"owner"`
	Name          string    `json:"pathSuffix"`
	Permission    string    `json:"permission"`
	Replication   uint32    `json:"replication"`
	StoragePolicy int       `json:"storagePolicy"`
	Target        string    `json:"symlink,omitempty"`
	Type          string    `json:"type"`
}

func statusJSON(s hadoop.Status) fileStatus {
	status := fileStatus{
		Name: hadoop.EscapeName(s.Name), ID: s.ID, Type: string(s.Type), Owner: s.Owner, Group: s.Group, HasACL: s.HasACL,
		Permission: strconv.FormatUint(uint64(s.Permission), 8), Accessed: s.Accessed, Modified: s.Modified,
		Length: s.Length, BlockSize: s.BlockSize, Replication: s.Replication, Children: s.Children, Target: hadoop.EscapeName(s.Target),
	}
	if s.Policy != nil {
		status.Coded, status.CodingName, status.Coding = true, s.Policy.Name, policyJSON(s.Policy)
	}
	return status
}

func (r *request) status(name string, attr *rpc.Attr) fileStatus {
	return statusJSON(r.fs.Status(name, attr))
}

func (r *request) replyStatus(info *client.FileInfo, err error) error {
	if err != nil {
		return err
	}
	return reply(r, "FileStatus", r.status("", info.Attr))
}

func (r *request) fileStatus() error { return r.replyStatus(r.dfs.Stat(r.ctx, r.path)) }
func (r *request) linkStatus() error { return r.replyStatus(r.dfs.Lstat(r.ctx, r.path)) }

func (r *request) linkTarget() error {
	target, err := r.dfs.Readlink(r.ctx, r.path)
	if err != nil {
		return err
	}
	return reply(r, "Path", hadoop.EscapeName(target))
}

func (r *request) list() error {
	return replyList(r, `{"FileStatuses":{"FileStatus":`, "}}", func(add func(fileStatus) error) error {
		return r.fs.List(r.ctx, r.path, "", func(entry hadoop.Status) error { return add(statusJSON(entry)) })
	})
}

// errFull ends a batch.
var errFull = rpc.Errorf(rpc.Code_TOO_BIG, "the batch is full")

func (r *request) listBatch() error {
	const before = `{"DirectoryListing":{"partialListing":{"FileStatuses":{"FileStatus":`
	remaining, count := 0, 0
	err := replyList(r, before, "}}", func(add func(fileStatus) error) error {
		return r.fs.List(r.ctx, r.path, r.name("startafter"), func(entry hadoop.Status) error {
			if count >= batchSize {
				return errFull
			}
			count++
			return add(statusJSON(entry))
		})
	})
	if errors.Is(err, errFull) {
		remaining, err = 1, nil // an exact count would need the whole listing
	}
	fmt.Fprintf(r.json(), `,"remainingEntries":%d}}`, remaining)
	return err
}
