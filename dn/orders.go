package dn

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"dfs/dn/store"
	"dfs/internal/disk"
	"dfs/rpc"
)

const maxSuspects = 1 << 14

// takeOrders carries out what the namenode says, until the stream ends.
func (s *session) takeOrders() error {
	n := s.node
	var leader *rpc.Position  // who last gave orders on this stream
	var undeleted []store.Key // that leader's deletions which a full or hung disk has delayed
	for {
		orders, err := s.stream.Recv()
		if err != nil {
			return err
		}
		err = n.cluster.acceptOrders(orders, func(leaderCtx context.Context) {
			if compareLeaders(orders.GetPosition(), leader) != 0 {
				leader, undeleted = orders.GetPosition(), nil
				n.sessions.broadcast(func(s *session) { s.urgent.Raise() })
			}
			for _, replica := range orders.GetDelete() {
				undeleted = append(undeleted, keyOf(replica))
			}
			undeleted = n.delete(undeleted)
			for _, replica := range orders.GetVerify() {
				n.suspect(replica)
			}
			for _, task := range orders.GetTasks() {
				s.queue(leaderCtx, task)
			}
		})
		// If a leader's term could not be saved in time, the datanode does not report that it
		// obeys that leader. So the leader gives no orders that could be lost here, and the
		// save is tried again with its next message.
		if err != nil && !errors.Is(err, disk.ErrLate) {
			return err
		}
	}
}

// delete deletes replicas, and returns those that it could not delete yet.
func (n *node) delete(keys []store.Key) []store.Key {
	err := n.store.Delete(keys...)
	if err == nil {
		return nil
	}
	if !errors.Is(err, store.ErrHung) { // the store has logged a hung disk
		n.logger.Warn("cannot delete replicas yet", "error", err)
	}
	return slices.DeleteFunc(keys, func(key store.Key) bool {
		state, _ := n.store.Stat(key)
		return state == rpc.Replica_GONE
	})
}

// suspect has a replica verified soon. If too many wait, it is left to the scrubber.
func (n *node) suspect(order *rpc.Replica) {
	select {
	case n.suspects <- order:
	default:
		n.sessions.changed(keyOf(order))
	}
}

func (n *node) verifySuspects(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case order := <-n.suspects:
			var want *store.Whole
			if order.Crc != nil {
				want = &store.Whole{Length: order.GetLength(), CRC: order.GetCrc()}
			}
			_ = n.verify(ctx, keyOf(order), want, n.repairs)
			n.sessions.changed(keyOf(order))
		}
	}
}

// verify reads a whole replica. The store logs and reports any damage.
func (n *node) verify(ctx context.Context, key store.Key, want *store.Whole, pace *throttle) error {
	failure, err := unlessHung(ctx, n, func(ctx context.Context) error {
		buffer, err := n.buffers.Get(ctx)
		if err != nil {
			return err
		}
		defer n.buffers.Put(buffer)
		return n.store.Verify(key, want, buffer, func(read int) error { return pace.wait(ctx, max(read, rpc.ChunkSize)) })
	})
	return cmp.Or(err, failure)
}
