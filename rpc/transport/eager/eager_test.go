package eager

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/nettest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pair returns the two ends of a connection.
func pair(t *testing.T, network string) (near, far *Conn) {
	address := map[string]string{"tcp": "127.0.0.1:0", "unix": filepath.Join(t.TempDir(), "s")}[network]
	listener, err := net.Listen(network, address)
	must(t, err)
	defer listener.Close()
	dialled, err := net.Dial(network, listener.Addr().String())
	must(t, err)
	near, err = Take(dialled)
	must(t, err)
	accepted, err := Listener{listener}.Accept()
	must(t, err)
	t.Cleanup(func() { near.Close(); accepted.Close() })
	return near, accepted.(*Conn)
}

func TestAConnIsANetConn(t *testing.T) {
	for network, reading := range map[string]Reading{"tcp": Sleeping, "unix": Awaiting} {
		t.Run(network, func(t *testing.T) {
			nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
				near, far := pair(t, network)
				near.Reading, far.Reading, near.Readable.Poller.Moment = reading, reading, ForReply
				return near, far, func() { near.Close(); far.Close() }, nil
			})
		})
	}
}

// A poller takes some bytes from under a sleeper, and leaves it others. If the
// sleeper ever missed one, the test would hang.
func TestASleeperWakesForWhatAPollerLeaves(t *testing.T) {
	near, far := pair(t, "unix")
	near.Reading = Returning
	var sleeper sync.WaitGroup
	got := make(chan struct{}, 1)
	take := func() {
		if n, _ := near.Read(make([]byte, 1)); n == 1 {
			got <- struct{}{}
		}
	}
	sleeper.Go(func() {
		for near.Readable.Sleep() == nil {
			take()
		}
	})
	random := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		muted := random.IntN(3) > 0
		if muted {
			near.Readable.Mute()
		}
		_, err := far.Write([]byte{1})
		must(t, err)
		if muted && random.IntN(2) == 0 {
			take()
		}
		near.Readable.Unmute()
		select {
		case <-got:
		case <-time.After(time.Minute):
			t.Fatal("the sleeper slept through a byte")
		}
	}
	near.Close()
	sleeper.Wait()
}

func TestHeldWritesKeepTheirOrder(t *testing.T) {
	data := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	writing := func(to *Conn, part []byte) func() error {
		return func() error {
			_, err := io.CopyBuffer(to, io.LimitReader(bytes.NewReader(part), int64(len(part))), make([]byte, 16<<10))
			return err
		}
	}
	for name, write := range map[string]func(*Conn) error{
		"gathered": func(c *Conn) error { return c.Gather(writing(c, data)) },
		"both":     func(c *Conn) error { return c.WriteBoth(data[:1<<20], data[1<<20:]) },
	} {
		near, far := pair(t, "unix")
		go func() { _ = errors.Join(write(near), near.CloseWrite()) }()
		if got, err := io.ReadAll(far); err != nil || !bytes.Equal(got, data) {
			t.Errorf("%s: got %d other bytes, and %v", name, len(got), err)
		}
	}

	near, far := pair(t, "unix")
	if !near.Offer(writing(near, data[:4<<20])) || near.Offer(writing(near, data[:1])) {
		t.Fatal("a full socket must take one offer, and no second")
	}
	go func() { _ = errors.Join(writing(near, data[4<<20:])(), near.CloseWrite()) }()
	if got, err := io.ReadAll(far); err != nil || !bytes.Equal(got, data) {
		t.Errorf("offered: got %d other bytes, and %v", len(got), err)
	}
}

func TestClosingLeavesNoDescriptor(t *testing.T) {
	use := func() int {
		near, far := pair(t, "unix")
		must(t, near.SetDeadline(time.Now().Add(time.Millisecond)))
		if err := near.Readable.Sleep(); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("a sleep ended with %v", err)
		}
		must(t, errors.Join(far.Writable.Sleep(), near.Close(), far.Close()))
		open, err := os.ReadDir("/proc/self/fd")
		must(t, err)
		return len(open)
	}
	if before, after := use(), use(); after > before {
		t.Errorf("%d descriptors are open, after %d", after, before)
	}
}

func TestPollingMakesNoGarbage(t *testing.T) {
	near, _ := pair(t, "unix")
	if n := testing.AllocsPerRun(10, func() { poll(ForRequest, near.Readable.Ready) }); n > 0 {
		t.Errorf("a poll allocates %v times", n)
	}
}

func TestAPollerSkipsTheStagesThatItOutlasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		poller := Poller{Moment: ForReply}
		for i, step := range []struct {
			wait           time.Duration
			times          int
			polls, lingers bool
		}{
			{time.Hour, longWaits - 1, true, true},
			{time.Hour, 1, false, false},
			{2 * ForReply, 1, false, true},
			{ForReply / 2, 1, true, true},
		} {
			for range step.times {
				poller.Learn(time.Now().Add(-step.wait))
			}
			if poller.polls() != step.polls || poller.Lingers() != step.lingers {
				t.Errorf("step %d: polls %v, lingers %v", i, poller.polls(), poller.Lingers())
			}
		}
	})
}

func TestATakeoverComesOnlyForALongAbsence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		takeover := NewTakeover()
		for _, absence := range []time.Duration{0, takeoverInterval / 2, time.Second, takeoverInterval / 2, 2*takeoverInterval + 1} {
			for range 10 {
				long := absence > takeoverInterval
				if kept := takeover.During(func() { time.Sleep(absence) }); kept == long || (len(takeover.Due) == 1) != long {
					t.Fatalf("after %v the post was kept: %v", absence, kept)
				}
				if long {
					<-takeover.Due
				}
			}
		}
	})
}
