package webhdfs

import (
	"encoding/hex"
	"strings"

	"dfs/gateway/hadoop"
)

type fileChecksum struct {
	Algorithm string `json:"algorithm"`
	Bytes     string `json:"bytes"`
	Length    int    `json:"length"`
}

func (r *request) replyChecksum(sum hadoop.Checksum, err error) error {
	if err != nil {
		return err
	}
	return reply(r, "FileChecksum", fileChecksum{sum.Algorithm, hex.EncodeToString(sum.Bytes), len(sum.Bytes)})
}

// checksum gives the MD5 checksum by default, because Hadoop's WebHDFS client can decode no other.
func (r *request) checksum() error {
	switch algorithm := r.text("algorithm"); {
	case strings.EqualFold(algorithm, hadoop.CompositeCRC):
		return r.replyChecksum(r.fs.CompositeChecksum(r.ctx, r.path))
	case algorithm != "":
		return errBadValue("algorithm", algorithm, hadoop.CompositeCRC)
	case !r.isSecondStep():
		return r.redirectRead()
	}
	return r.replyChecksum(r.fs.MD5Checksum(r.ctx, r.path))
}
