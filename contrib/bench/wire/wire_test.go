package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"dfs/internal/require"
)

// lay carries packets between two pairs of sockets, and returns the outer ends.
func lay(t *testing.T, delay time.Duration) (in, out *os.File) {
	near, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET, 0)
	require.OK(t, err)
	far, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET, 0)
	require.OK(t, err)
	require.OK(t, unix.SetNonblock(near[1], true))
	in, out = os.NewFile(uintptr(near[0]), "in"), os.NewFile(uintptr(far[1]), "out")
	ended := make(chan error)
	go func() { ended <- carry(near[1], far[0], delay) }()
	t.Cleanup(func() {
		require.OK(t, in.Close())
		if err := <-ended; !errors.Is(err, io.EOF) {
			t.Errorf("carry returned %v", err)
		}
		require.OK(t, errors.Join(out.Close(), unix.Close(near[1]), unix.Close(far[0])))
	})
	return in, out
}

func TestPacketsArriveWholeInOrderAndAfterTheDelay(t *testing.T) {
	const count, delay = 3 * mostInFlight, 50 * time.Millisecond
	in, out := lay(t, delay)
	numbered := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, largestPacket-40*i) }
	sent := make(chan time.Time, count)
	go func() {
		for i := range count {
			sent <- time.Now()
			if _, err := in.Write(numbered(i)); err != nil {
				t.Error(err)
			}
		}
	}()
	start, buffer := time.Now(), make([]byte, largestPacket)
	for i := range count {
		n, err := out.Read(buffer)
		require.OK(t, err)
		if took := time.Since(<-sent); took < delay {
			t.Errorf("packet %d arrived after %v", i, took)
		}
		if !bytes.Equal(buffer[:n], numbered(i)) {
			t.Errorf("packet %d is not what was sent", i)
		}
	}
	if took := time.Since(start); took > count*delay/4 {
		t.Errorf("the packets took %v, so their delays did not overlap", took)
	}
}

func TestBadArguments(t *testing.T) {
	for args, want := range map[string]string{
		"a b":                          "usage",
		"a b 400":                      "not a delay",
		"a b -1ms":                     "not a delay",
		"a-name-that-is-too-long b 0s": "cannot name a device",
	} {
		if err := run(strings.Fields(args)); !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v", args, err)
		}
	}
}
