package typed

import (
	"cmp"
	"strconv"
	"strings"

	"dfs/rpc"
)

var switches = map[string]string{"true": "on", "yes": "on", "false": "off", "no": "off"}

// Xattr returns the value of an attribute under rpc.XattrPrefix in its plain form, which
// every version reads alike. It leaves the bounds, and unknown names and words, to the namespace.
func Xattr(name, value string) (string, error) {
	word, parse := strings.ToLower(unquote(value)), Count
	switch name {
	case rpc.CodingXattr:
		return strings.TrimSuffix(word, "-1024k"), nil // Hadoop's names end in the size of a cell
	case rpc.TrashXattr, rpc.OverwriteXattr:
		return cmp.Or(switches[word], word), nil
	case rpc.BlockSizeXattr, rpc.QuotaBytesXattr:
		parse = Size
	case rpc.ReplicationXattr, rpc.QuotaFilesXattr:
	default:
		return value, nil
	}
	if word == "none" {
		return word, nil
	}
	number, err := parse(value)
	return strconv.FormatInt(number, 10), err
}
