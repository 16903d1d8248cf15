package main

import (
	"cmp"
	"context"
	"slices"

	"dfs/client"
	"dfs/internal/printable"
)

// maxHolders is how many users' trashes, and how many snapshots, the status names.
const maxHolders = 3

// printSpaceHolders names the trashes and snapshots that hold the most, of those that the caller may see.
func printSpaceHolders(ctx context.Context, dfs *client.Client) error {
	trashes, err := subdirectoryUsage(ctx, dfs, client.TrashRoot)
	if err != nil {
		return err
	}
	snapshots, err := measuredSnapshots(ctx, dfs, "")
	if err != nil {
		return err
	}
	trashes = slices.DeleteFunc(trashes, func(trash directoryUsage) bool { return trash.Bytes == 0 })
	snapshots = slices.DeleteFunc(snapshots, func(s measuredSnapshot) bool { return s.withEarlier == 0 })
	if len(trashes)+len(snapshots) == 0 {
		return nil
	}
	slices.SortStableFunc(snapshots, func(a, b measuredSnapshot) int { return cmp.Compare(b.withEarlier, a.withEarlier) })

	say("")
	rows := newTable("DELETED DATA IN", "SIZE", "TO FREE IT")
	for _, trash := range trashes[:min(len(trashes), maxHolders)] {
		rows.row("the trash of "+printable.Name(trash.name), printable.Size(trash.Bytes), printable.Shell("dfs", "trash", "empty", "--user", trash.name))
	}
	for _, s := range snapshots[:min(len(snapshots), maxHolders)] {
		cure := printable.Shell("dfs", "snapshot", "rm", string(s.Path), string(s.Name))
		if s.alone < s.withEarlier {
			cure += ", and the same for earlier snapshots"
		}
		rows.row(printable.Name(client.SnapshotPath(string(s.Path), string(s.Name))), printable.Size(s.withEarlier), cure)
	}
	return rows.Flush()
}
