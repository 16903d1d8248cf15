package webhdfs

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"

	"dfs/client"
	"dfs/rpc"
)

// Values are written as getfattr writes them: "text", 0xHEX or 0sBASE64.

func encodeValue(value []byte, encoding []string) string {
	switch {
	case slices.Contains(encoding, "HEX"):
		return "0x" + hex.EncodeToString(value)
	case slices.Contains(encoding, "BASE64"):
		return "0s" + base64.StdEncoding.EncodeToString(value)
	}
	return `"` + string(value) + `"`
}

func decodeValue(text string) (value []byte, err error) {
	switch prefix := strings.ToLower(text[:min(len(text), 2)]); {
	case len(text) >= 2 && text[0] == '"' && text[len(text)-1] == '"':
		return []byte(text[1 : len(text)-1]), nil
	case prefix == "0x":
		value, err = hex.DecodeString(text[2:])
	case prefix == "0s":
		value, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(text[2:], "="))
	default:
		return []byte(text), nil
	}
	if err != nil {
		return nil, errBadValue("xattr.value", text, `"text", 0xHEX or 0sBASE64`)
	}
	return value, nil
}

type xattr struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func (r *request) getXattrs() error {
	encoding, err := r.words("encoding", "TEXT", "HEX", "BASE64")
	names := r.values["xattr.name"]
	all := len(names) == 0
	if err == nil && all {
		names, err = r.dfs.ListXattrs(r.ctx, r.path)
	}
	if err != nil {
		return err
	}
	return replyList(r, `{"XAttrs":`, "}", func(add func(xattr) error) error {
		for _, name := range names {
			value, err := r.dfs.GetXattr(r.ctx, r.path, name)
			if err == nil {
				err = add(xattr{name, encodeValue(value, encoding)})
			}
			if removedMeanwhile := all && rpc.CodeOf(err) == rpc.Code_NO_XATTR; err != nil && !removedMeanwhile {
				return err
			}
		}
		return nil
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
	value, badValue := decodeValue(r.text("xattr.value"))
	flags, badFlag := r.words("flag", "CREATE", "REPLACE")
	if err := cmp.Or(r.require("xattr.name"), badValue, badFlag); err != nil {
		return err
	}
	create, replace := slices.Contains(flags, "CREATE"), slices.Contains(flags, "REPLACE")
	_, err := r.call(&rpc.Request{Op: &rpc.Request_SetXattr{SetXattr: &rpc.SetXattr{
		Ref: client.PathRef(r.path), Name: []byte(r.text("xattr.name")), Value: value,
		MustCreate: create && !replace, MustReplace: replace && !create,
	}}})
	return err
}

func (r *request) removeXattr() error {
	if err := r.require("xattr.name"); err != nil {
		return err
	}
	return r.dfs.RemoveXattr(r.ctx, r.path, r.text("xattr.name"))
}
