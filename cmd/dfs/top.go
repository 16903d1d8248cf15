package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"dfs/client"
	"dfs/internal/health"
	"dfs/internal/printable"
	"dfs/internal/retry"
	"dfs/rpc"
)

const clearScreen = "\x1b[H\x1b[J"

func (a *app) topCommand() *cobra.Command {
	interval, count := durationFlag{2 * time.Second}, uint(0)
	command := &cobra.Command{
		Use:   "top",
		Short: "Show live operations and throughput, by client",
		Long: `Show live operations and throughput, by client, the busiest first, until Ctrl-C.
Queries and changes are requests to the namenode. Bytes are those that the client
has moved to or from datanodes, without replicas. It needs the admin role.`,
		Example: "  dfs top\n  dfs top --interval 10s --count 1 > busy.txt",
		Args:    takes(0, 0),
		RunE: a.connected(func(ctx context.Context, dfs *client.Client, _ []string) error {
			err := top(ctx, dfs.Admin(), interval.Duration, count)
			if ctx.Err() != nil {
				return nil // Ctrl-C is the normal way to stop
			}
			return err
		}),
	}
	command.Flags().Var(&interval, "interval", "the time between two reports")
	command.Flags().UintVarP(&count, "count", "n", 0, "stop after this many reports")
	return command
}

func top(ctx context.Context, admin rpc.AdminClient, interval time.Duration, count uint) error {
	before, err := admin.Activity(ctx, &rpc.ActivityRequest{Clients: true})
	for shown := uint(0); err == nil && (count == 0 || shown < count); shown++ {
		if err := retry.Sleep(ctx, interval); err != nil {
			return err
		}
		before, err = printTop(ctx, admin, before, shown == 0)
	}
	return err
}

// printTop prints what has happened since an earlier sample, and returns the new sample.
func printTop(ctx context.Context, admin rpc.AdminClient, before *rpc.ClusterActivity, first bool) (*rpc.ClusterActivity, error) {
	status, err := admin.Status(ctx, &rpc.Empty{})
	if err != nil {
		return nil, err
	}
	now, err := admin.Activity(ctx, &rpc.ActivityRequest{Clients: true})
	if err != nil {
		return nil, err
	}
	clients := busiest(before, now)
	if _, height, err := term.GetSize(int(os.Stdout.Fd())); err == nil {
		const otherLines = 6
		fmt.Print(clearScreen)
		clients = clients[:min(len(clients), max(1, cmp.Or(height, 24)-otherLines))]
	} else if !first {
		say("")
	}
	say("%s  %s", time.Now().Format(time.TimeOnly), health.Judge(status).Sentence)
	say("")

	seconds := max(time.Duration(now.Now.Time-before.Now.Time).Seconds(), 0.001)
	rate := func(n uint64) uint64 { return uint64(math.Ceil(float64(n) / seconds)) }
	rows := newTable("QUERIES/S", "CHANGES/S", "READ/S", "WRITTEN/S", "USER", "HOST", "CLIENT")
	row := func(done *rpc.Traffic, user, host, name string) {
		rows.row(fmt.Sprint(rate(done.Queries)), fmt.Sprint(rate(done.Changes)),
			printable.Size(rate(done.ReadBytes)), printable.Size(rate(done.WrittenBytes)), user, host, name)
	}
	row(now.Now.Traffic.Since(before.Now.Traffic), "-", "-", "all")
	for _, one := range clients {
		if one.Gone {
			one.Name += " (ended)"
		}
		row(one.Traffic, one.User, one.Host, one.Name)
	}
	return now, rows.Flush()
}

// busiest returns what each client has done between two samples. It leaves out the clients
// that have never done anything, and those that ended and did nothing since the first sample.
func busiest(before, now *rpc.ClusterActivity) (clients []*rpc.ClientActivity) {
	earlier := map[uint64]*rpc.Traffic{}
	for _, one := range before.Clients {
		earlier[one.Id] = one.Traffic
	}
	for _, one := range now.Clients {
		done := one.Traffic.Since(earlier[one.Id])
		if done.Effort() > 0 || !one.Gone && one.Traffic.Effort() > 0 {
			clients = append(clients, &rpc.ClientActivity{Name: one.Name, User: one.User, Host: one.Host, Gone: one.Gone, Traffic: done})
		}
	}
	slices.SortFunc(clients, func(a, b *rpc.ClientActivity) int {
		return cmp.Or(cmp.Compare(b.Traffic.Effort(), a.Traffic.Effort()), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Name, b.Name))
	})
	return clients
}
