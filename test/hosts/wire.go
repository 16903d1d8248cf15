package hosts

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Cut silently drops all packets between these hosts and those, until it is healed.
// The test itself still reaches both sides.
func (n *Network) Cut(these, those []string) (heal func()) {
	n.t.Helper()
	// Frames for a hardware address that nobody has are lost, as on a dead link.
	change := func(command string) {
		var script strings.Builder
		for _, sides := range [][2][]string{{these, those}, {those, these}} {
			for _, name := range sides[0] {
				fmt.Fprintf(&script, "nsenter -t %d -n ip -batch - <<END\n", n.Host(name).pid)
				for _, other := range sides[1] {
					fmt.Fprintf(&script, command+"\n", n.Host(other).IP)
				}
				script.WriteString("END\n")
			}
		}
		n.Shell(script.String())
	}
	change("neighbour replace %s dev eth0 lladdr 02:00:00:00:00:00 nud permanent")
	return func() { change("neighbour delete %s dev eth0") }
}

// Sent returns how many bytes the host has put on the network.
func (h *Host) Sent() int {
	h.network.t.Helper()
	table, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/dev", h.pid))
	h.network.must(err)
	_, row, _ := strings.Cut(string(table), "eth0:")
	sent, err := strconv.Atoi(strings.Fields(row)[8])
	h.network.must(err)
	return sent
}

// Record returns every frame that the hosts send while a function runs, end to end.
func (n *Network) Record(during func()) (frames []byte) {
	n.t.Helper()
	everything := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	tap, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, int(everything))
	n.must(err)
	defer func() { _ = unix.Close(tap) }()
	n.must(errors.Join(
		unix.SetsockoptInt(tap, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1),
		unix.SetsockoptInt(tap, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 64<<20),
		unix.SetsockoptTimeval(tap, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &unix.Timeval{Usec: 10_000})))

	var over atomic.Bool
	var listener sync.WaitGroup
	listener.Go(func() {
		for frame := make([]byte, 128<<10); ; {
			flags := 0
			if over.Load() {
				flags = unix.MSG_DONTWAIT
			}
			size, _, err := unix.Recvfrom(tap, frame, flags)
			if err == nil {
				frames = append(frames, frame[:size]...)
			} else if flags != 0 {
				return
			}
		}
	})
	func() {
		defer listener.Wait()
		defer over.Store(true)
		during()
	}()
	return frames
}
