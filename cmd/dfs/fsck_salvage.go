package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"dfs/client"
	"dfs/internal/printable"
	"dfs/rpc"
)

func salvage(ctx context.Context, dfs *client.Client, name string, flags fsckFlags) error {
	out, err := os.OpenFile(flags.salvage, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("%w: give --salvage the name of a new file", err)
	}
	size, gaps, err := dfs.Salvage(ctx, name, out)
	if err == nil {
		err = errors.Join(out.Truncate(int64(size)), out.Sync())
	}
	if err = errors.Join(err, out.Close()); err != nil {
		return errors.Join(err, os.Remove(flags.salvage))
	}

	if flags.json {
		err = printJSON(struct {
			Size uint64       `json:"size"`
			Gaps []client.Gap `json:"gaps"`
		}{size, append([]client.Gap{}, gaps...)})
	} else {
		saved := size
		for _, gap := range gaps {
			say("lost: offset %d, length %d (zeros in the copy)", gap.Offset, gap.Length)
			saved -= gap.Length
		}
		say("Saved %d of %d bytes to %s.", saved, size, printable.Name(flags.salvage))
	}
	if err != nil || len(gaps) == 0 {
		return err
	}
	return exitError{status: int(rpc.FileHealth_UNREADABLE)}
}
