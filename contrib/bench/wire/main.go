// Wire makes two TUN devices, and passes packets between them after a delay. It stands
// in for netem, which not every kernel has. It runs until it is killed.
//
//	wire NAME NAME DELAY
//
// Packets keep their order, and wire drops none. With an MTU near 64 KiB it is fast
// enough for bulk data.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

func main() {
	fmt.Fprintln(os.Stderr, "wire:", run(os.Args[1:]))
	os.Exit(1)
}

// run returns only when something fails.
func run(args []string) error {
	if len(args) != 3 {
		return errors.New("usage: wire NAME NAME DELAY")
	}
	delay, err := time.ParseDuration(args[2])
	if err != nil || delay < 0 {
		return fmt.Errorf("%q is not a delay such as 400us", args[2])
	}
	a, err := openTUN(args[0])
	if err != nil {
		return err
	}
	b, err := openTUN(args[1])
	if err != nil {
		return err
	}
	// Each direction keeps one of Go's processors while it waits.
	runtime.GOMAXPROCS(4)
	failed := make(chan error, 2)
	go func() { failed <- carry(a, b, delay) }()
	go func() { failed <- carry(b, a, delay) }()
	return <-failed
}

// openTUN makes a device, which lasts while the returned descriptor is open.
func openTUN(name string) (int, error) {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return 0, fmt.Errorf("%q cannot name a device: %w", name, err)
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("opening /dev/net/tun: %w", err)
	}
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		return 0, errors.Join(fmt.Errorf("making the device %s, which takes root: %w", name, err), unix.Close(fd))
	}
	return fd, nil
}
