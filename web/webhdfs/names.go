package webhdfs

import (
	"slices"

	"dfs/gateway/hadoop"
)

func (r *request) mkdirs() error {
	mode, umask := r.newMode(0o777)
	return r.replyBoolean(true, r.fs.Mkdirs(r.ctx, r.path, mode, umask))
}

func (r *request) symlink() error {
	if err := r.require("destination"); err != nil {
		return err
	}
	return r.fs.CreateSymlink(r.ctx, r.path, r.name("destination"), r.createParent)
}

func (r *request) delete() error { return r.replyBoolean(r.fs.Delete(r.ctx, r.path, r.recursive)) }

func (r *request) rename() error {
	to, err := absolute("destination", r.text("destination"))
	if err != nil {
		return err
	}
	options, err := r.keywords("renameoptions", "NONE", "OVERWRITE", "TO_TRASH")
	if err != nil {
		return err
	}
	kind := hadoop.RenameInto
	if slices.Contains(options, "OVERWRITE") {
		kind = hadoop.RenameOverwrite
	} else if r.values.Has("renameoptions") { // even an empty list: Hadoop's client then ignores an answer of false
		kind = hadoop.RenameNoReplace
	}
	return r.replyBoolean(r.fs.Rename(r.ctx, r.path, to, kind))
}
