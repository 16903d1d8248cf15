package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/internal/disk"
	"dfs/internal/printable"
	"dfs/mount"
	"dfs/nn"
	"dfs/rpc"
	"dfs/setup"
)

func (a *app) backupCommand() *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write all that a namenode can be restored from to one local file",
		Long: `Write all that a namenode can be restored from to one local file, and check it. The file
has no file contents, which stay on the datanodes. It has the cluster's keys: keep it private.`,
		Example: "  dfs admin backup /var/backups/dfs-$(date +%F)",
		Args:    takes(1, 1),
		RunE: a.connected(func(ctx context.Context, dfs *client.Client, args []string) error {
			if info, err := os.Lstat(args[0]); err == nil && (!force || !info.Mode().IsRegular()) {
				return fmt.Errorf("%s exists: name a new file or, to replace a file, add --force", args[0])
			}
			if _, inside, _ := mount.Locate(filepath.Dir(args[0])); inside {
				return fmt.Errorf("%s is in a dfs mount, which cannot be read without its namenodes: name a local file", args[0])
			}
			stop := spin("backing up")
			size, err := backUp(ctx, dfs, args[0])
			stop()
			if err == nil {
				say("Wrote and checked %s (%s). It holds the cluster's keys: keep it private.", args[0], printable.Size(size))
			}
			return err
		}),
	}
	command.Flags().BoolVar(&force, "force", false, "replace the file, once the new backup is whole")
	return command
}

// backUp gives the file its name only once it is whole, and on disk.
func backUp(ctx context.Context, dfs *client.Client, path string) (size uint64, err error) {
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*"+disk.TemporarySuffix)
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	defer file.Close()
	parts, err := dfs.Admin().Backup(ctx, &rpc.Empty{})
	for err == nil {
		var part *rpc.BackupPart
		if part, err = parts.Recv(); err == nil {
			_, err = file.Write(part.Data)
			size += uint64(len(part.Data))
		}
	}
	if !errors.Is(err, io.EOF) {
		return 0, rpc.AsError(err)
	}
	if err := errors.Join(file.Sync(), nn.VerifyBackup(io.NewSectionReader(file, 0, int64(size)))); err != nil {
		return 0, err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return 0, err
	}
	return size, disk.OS.SyncDir(filepath.Dir(path))
}

func (a *app) restoreCommand() *cobra.Command {
	var options setup.Options
	var adminDir string
	command := &cobra.Command{
		Use:   "restore SOURCE",
		Short: "Make this machine the cluster's only namenode, from a backup or a namenode's folder",
		Long: `Make this machine the cluster's only namenode. Stop every other one first.

SOURCE is a file of dfs admin backup, one of a checkpoint node's dated images, or the
folder of a stopped namenode: a checkpoint node's, or the survivor's of a lost quorum.
It may be the very folder that is restored.

Until the restore is accepted it changes no other machine, and newer namenodes can
still take the cluster back.`,
		Example: "  dfs admin restore /var/backups/dfs-monday\n  dfs admin restore /var/lib/dfs/namenode",
		Args:    takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			namenode, admin, err := setup.Restore(command.Context(), args[0], options, adminDir)
			if err != nil {
				return err
			}
			describeMember(namenode)
			if admin.Dir != "" {
				describeMember(admin)
			}
			say("")
			say("Next, start it, and see whether the restore has to be accepted:")
			sayNext(namenode)
			say("  dfs status")
			if namenode.Address != "" {
				say("If no namenode had this address before, run this on every other machine:")
				say("  dfs admin repoint %s", namenode.Address)
				say("Invitations from before the restore are void.")
			}
			return nil
		},
	}
	firstNamenodeFlags(command, &options, &adminDir)
	return command
}

func (a *app) repointCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "repoint HOST[:PORT]",
		Short: "Tell this machine's nodes and clients where a namenode is, when all that they knew are gone",
		Long: `Add a namenode's address to the client files in this machine's default folders, or to
that of --cluster. Running datanodes and mounts find it within seconds.`,
		Example: "  dfs admin repoint host9",
		Args:    takes(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			changed, err := setup.Repoint(args[0], a.clusterFile)
			for _, path := range changed {
				say("Added to %s.", path)
			}
			return err
		},
	}
}
