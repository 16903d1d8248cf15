package peer

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"

	"dfs/internal/require"
	"dfs/test/cluster"
)

func TestOnlyAnOpenSocketHasAUser(t *testing.T) {
	for _, loopback := range cluster.Loopbacks(t) {
		t.Run(loopback.String(), func(t *testing.T) { checkSockets(t, loopback) })
	}
}

func checkSockets(t *testing.T, loopback net.IP) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: loopback})
	require.OK(t, err)
	defer listener.Close()
	for name, linger := range map[string]int{"a close": -1, "a reset": 0} {
		near, err := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
		require.OK(t, err)
		far, err := listener.AcceptTCP()
		require.OK(t, err)
		if uid, err := UID(far); err != nil || int(uid) != os.Geteuid() {
			t.Errorf("the peer is %d: %v", uid, err)
		}
		require.OK(t, errors.Join(near.SetLinger(linger), near.Close()))
		_, _ = io.Copy(io.Discard, far) // until the end has arrived
		if uid, err := UID(far); !errors.Is(err, ErrGone) {
			t.Errorf("after %s, the peer is %d: %v", name, uid, err)
		}
		far.Close()
	}
}
