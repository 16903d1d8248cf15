// Package nn is the namenode. It only wires together the packages below it:
//
//   - namespace and replicated are the state, which only logged edits change;
//   - editlog makes edits durable and the same on every namenode, and leader is how features write to it;
//   - repair knows where replicas are, and keeps every block at its target;
//   - frontend serves clients, datanodes serves datanodes, and trust says who they are;
//   - safemode, restore, upgrade, compaction, divergence, peers, clocks, fsck, audit, activity and metrics are a feature each.
//
// A server holds the parts that last while the namenode runs, and a term holds those that
// end when it stops leading. No package below depends on either of the two.
//
// File data never comes here, and a namenode never dials a datanode.
package nn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"dfs/internal/retry"
	"dfs/nn/audit"
	"dfs/nn/divergence"
	"dfs/nn/editlog"
	"dfs/rpc/transport"
)

// Run serves until ctx ends, or the namenode's disk fails.
func Run(ctx context.Context, config Config) error {
	config = config.withDefaults()
	if config.Ready != nil {
		config.Ready = sync.OnceFunc(config.Ready)
	}
	// The pause keeps a machine that diverges again and again from filling its disk with old logs.
	backoff := retry.Backoff{First: time.Minute, Longest: 24 * time.Hour}
	for pause := time.Duration(0); ; pause = backoff.Next() {
		diverged := runOnce(ctx, config)
		if !errors.Is(diverged, divergence.ErrDiverged) {
			return diverged
		}
		old, err := editlog.Discard(config.log(config.endpoint()))
		if err != nil {
			return fmt.Errorf("%w, and its log could not be set aside: %w", diverged, err)
		}
		config.Logger.Error(diverged.Error()+", so it has stopped serving and will take their image", "kept", old, "pause", pause)
		if retry.Sleep(ctx, pause) != nil {
			return nil
		}
	}
}

// runOnce serves from the log that is in the folder.
func runOnce(ctx context.Context, config Config) error {
	s, err := newServer(config)
	if err != nil {
		return err
	}
	listeners, bound, err := transport.Listen(config.Socket, config.Listen)
	if err != nil {
		return err
	}
	defer func() {
		for _, listener := range listeners {
			_ = listener.Close()
		}
	}()
	s.audit = audit.Open(config.AuditLog, config.Logger)
	defer s.audit.Close()
	config.Advertise = cmp.Or(config.Advertise, bound.Address)
	if err := s.openLog(config.endpoint()); err != nil {
		return err
	}
	s.registerMetrics()
	if config.Ready != nil {
		config.Ready()
	}
	return s.serve(ctx, listeners)
}
