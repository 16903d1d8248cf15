package hdfs

import (
	"context"
	"io"
	"log/slog"
	"net"
	"testing"
	"time"

	"dfs/client"
	"dfs/internal/require"
	"dfs/rpc"
)

// The tests of test/hdfs have a cluster. These need none.

func TestSilentConnectionsAreDropped(t *testing.T) {
	dfs, err := client.New(client.Config{Namenodes: []*rpc.Endpoint{{Socket: t.TempDir()}}})
	require.OK(t, err)
	defer dfs.Close()
	sockets, err := Listen(0)
	require.OK(t, err)
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		Serve(ctx, Config{Client: dfs, Sockets: sockets, PeerTimeout: 10 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)})
	}()
	const greeting = "hrpc\x09\x00\x00" + "\x00\x00\x00\x04\x02\x18\x05\x00"
	for _, sent := range []string{"", "hr", "\x00\x1c\x51\x40", greeting, greeting + "\x00\x0f\xff\xff"} {
		conn, err := net.Dial("tcp", sockets.listeners[0].Addr().String())
		require.OK(t, err)
		require.OK(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		_, _ = io.WriteString(conn, sent) // on a slow machine it has been dropped already
		if _, err := io.Copy(io.Discard, conn); err != nil && !isOrdinaryEnd(err) {
			t.Errorf("after %q: %v", sent, err)
		}
		conn.Close()
	}
	stop()
	<-stopped
}

func TestOneUserCannotTakeEveryConnection(t *testing.T) {
	s := newShares()
	for range maxUserConnections {
		_, err := s.join(1)
		require.OK(t, err)
	}
	if _, err := s.join(1); err == nil {
		t.Error("one connection too many is accepted")
	}
	_, err := s.join(2)
	require.OK(t, err)
	s.leave(1)
	_, err = s.join(1)
	require.OK(t, err)
}

func TestOtherUsersCannotKeepRootOut(t *testing.T) {
	s := newShares()
	for i := range uint32(maxConnections) {
		_, err := s.join(1 + i/maxUserConnections)
		require.OK(t, err)
	}
	_, err := s.join(100)
	require.Code(t, err, rpc.Code_UNAVAILABLE)
	_, err = s.join(0)
	require.OK(t, err)
}

func TestFileIDsAreOrderedByRecoveries(t *testing.T) {
	for _, count := range []uint32{0, 1, 0x3fff, 0x7fff, 0xffff} {
		old, next := newFileID(5, count), newFileID(5, count+1)
		if !old.isBefore(next) || next.isBefore(old) || old.isBefore(old) {
			t.Errorf("recoveries %d and %d are out of order", count, count+1)
		}
	}
}

func FuzzBlockName(f *testing.F) {
	for _, pool := range []string{"dfs-5-0-1048576", "dfs-0-0-0", "dfs-1-2", "BP-1-127.0.0.1-2", "dfs-1-1-99999999999999999999"} {
		f.Add(pool)
	}
	f.Fuzz(func(t *testing.T, pool string) {
		block := blockName{}.block(0)
		block.Pool = &pool
		if name, err := parseBlockName(block); err == nil {
			if again, err := parseBlockName(name.block(0)); err != nil || again != name || name.start > rpc.MaxFileSize {
				t.Errorf("%q is read as %v, and then as %v: %v", pool, name, again, err)
			}
		}
	})
}
