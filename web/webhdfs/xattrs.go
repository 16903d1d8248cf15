package webhdfs

import (
	"cmp"
	"slices"

	"dfs/client"
	"dfs/internal/xattrtext"
	"dfs/rpc"
)

type xattr struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func (r *request) getXattrs() error {
	encoding, err := r.keywords("encoding", "TEXT", "HEX", "BASE64")
	if err != nil {
		return err
	}
	encode := xattrtext.Encoder(append(encoding, "TEXT")[0])
	return replyList(r, `{"XAttrs":`, "}", func(add func(xattr) error) error {
		return r.fs.Xattrs(r.ctx, r.path, r.values["xattr.name"], func(name string, value []byte) error { return add(xattr{name, encode(value)}) })
	})
}

// listXattrs answers with a string that holds JSON, as HDFS does.
func (r *request) listXattrs() error {
	names, err := r.dfs.ListXattrs(r.ctx, r.path)
	if err != nil {
		return err
	}
	return reply(r, "XAttrNames", literal(append([]string{}, names...)))
}

func (r *request) setXattr() error {
	value, badValue := xattrtext.Decode(r.text("xattr.value"))
	if badValue != nil {
		badValue = errBadValue("xattr.value", r.text("xattr.value"), `"text", 0xHEX or 0sBASE64`)
	}
	flags, badFlag := r.keywords("flag", "CREATE", "REPLACE")
	if err := cmp.Or(r.require("xattr.name"), badValue, badFlag); err != nil {
		return err
	}
	create, replace := slices.Contains(flags, "CREATE"), slices.Contains(flags, "REPLACE")
	_, err := r.dfs.ByRef().SetXattr(r.ctx, &rpc.SetXattr{
		Ref: client.PathRef(r.path), Name: []byte(r.text("xattr.name")), Value: value,
		MustCreate: create && !replace, MustReplace: replace && !create,
	})
	return err
}

func (r *request) removeXattr() error {
	if err := r.require("xattr.name"); err != nil {
		return err
	}
	return r.dfs.RemoveXattr(r.ctx, r.path, r.text("xattr.name"))
}
