package webhdfs

import (
	"errors"
	"fmt"
	"strconv"
	"syscall"
	"time"
	"unicode/utf8"

	"dfs/client"
	"dfs/rpc"
)

// batchSize is how many entries LISTSTATUS_BATCH gives, as in HDFS.
const batchSize = 1000

type fileStatus struct {
	Accessed      int64     `json:"accessTime"`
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

func milliseconds(nanoseconds int64) int64 { return time.Unix(0, nanoseconds).UnixMilli() }

func (r *request) status(name string, attr *rpc.Attr) fileStatus {
	s := fileStatus{
		Name: name, ID: attr.Inode, Owner: r.userName(attr.Uid), Group: r.names.Group(attr.Gid),
		Permission: strconv.FormatUint(uint64(attr.Mode&hadoopModes), 8),
		Accessed:   milliseconds(attr.Atime), Modified: milliseconds(attr.Mtime),
	}
	switch attr.Mode & syscall.S_IFMT {
	case syscall.S_IFDIR:
		s.Type, s.Children = "DIRECTORY", attr.Children
	case syscall.S_IFLNK:
		s.Type, s.Target = "SYMLINK", string(attr.Target)
	default: // Hadoop knows no FIFOs or devices
		s.Type, s.Length, s.BlockSize, s.Replication = "FILE", attr.Size, attr.BlockSize, attr.Replication
	}
	if s.Coding = policyOf(attr.Coding); s.Coding != nil {
		s.Coded, s.CodingName = true, s.Coding.Name
	}
	return s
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
	return reply(r, "Path", target)
}

func (r *request) list() error {
	return replyList(r, `{"FileStatuses":{"FileStatus":`, "}}", func(add func(fileStatus) error) error {
		return r.entries("", add)
	})
}

// errFull ends a batch.
var errFull = rpc.Errorf(rpc.Code_TOO_BIG, "the batch is full")

func (r *request) listBatch() error {
	const before = `{"DirectoryListing":{"partialListing":{"FileStatuses":{"FileStatus":`
	remaining, count, last := 0, 0, ""
	err := replyList(r, before, "}}", func(add func(fileStatus) error) error {
		return r.entries(r.text("startafter"), func(entry fileStatus) error {
			// The client goes on from the last name, which must therefore survive JSON.
			if count >= batchSize && utf8.ValidString(last) {
				return errFull
			}
			count, last = count+1, entry.Name
			return add(entry)
		})
	})
	if errors.Is(err, errFull) {
		remaining, err = 1, nil // counting the rest would take a walk
	}
	fmt.Fprintf(r.json(), `,"remainingEntries":%d}}`, remaining)
	return err
}

// entries lists a directory after a name. A file lists as itself, without a name.
func (r *request) entries(after string, add func(fileStatus) error) error {
	for info, err := range r.dfs.Entries(r.ctx, r.path, after) {
		if rpc.CodeOf(err) == rpc.Code_NOT_DIRECTORY {
			if info, err = r.dfs.Stat(r.ctx, r.path); err == nil {
				return add(r.status("", info.Attr))
			}
		}
		if err == nil {
			err = add(r.status(info.Name(), info.Attr))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
