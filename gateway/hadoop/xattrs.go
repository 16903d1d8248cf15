package hadoop

import (
	"context"

	"dfs/rpc"
)

// Xattrs calls add with each of the named extended attributes of a file or, without names, with all that it has.
func (h *FileSystem) Xattrs(ctx context.Context, file string, names []string, add func(name string, value []byte) error) (err error) {
	all := len(names) == 0
	if all {
		if names, err = h.dfs.ListXattrs(ctx, file); err != nil {
			return err
		}
	}
	for _, name := range names {
		value, err := h.dfs.GetXattr(ctx, file, name)
		if err == nil {
			err = add(name, value)
		}
		removedMeanwhile := all && rpc.CodeOf(err) == rpc.Code_NO_XATTR
		if err != nil && !removedMeanwhile {
			return err
		}
	}
	return nil
}
