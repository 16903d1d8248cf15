package main

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	largestPacket = 1 << 16
	// mostInFlight bounds the packets that one direction holds. More wait in the kernel.
	mostInFlight = 512
)

type packet struct {
	bytes []byte
	due   time.Time
}

// direction is one half of the wire.
type direction struct {
	from, to int
	delay    time.Duration
	inFlight []packet // the oldest first
	spare    [][]byte // buffers; the last used is reused first, as it is in the processor's cache
}

// carry copies packets from one descriptor to another, each after the delay, until
// the first descriptor ends or fails. Reading that descriptor must not block.
func carry(from, to int, delay time.Duration) error {
	// Go's timers round up to a millisecond, so this thread waits in the kernel. The
	// kernel's timers are up to 50 µs late, unless the thread's slack is lowered.
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("lowering the timer slack: %w", err)
	}
	d := direction{from: from, to: to, delay: delay}
	for {
		if err := d.wait(); err != nil {
			return err
		}
		if err := d.receive(); err != nil {
			return err
		}
		if err := d.deliver(); err != nil {
			return err
		}
	}
}

// wait returns when a packet is due, or when one has arrived and there is room for it.
func (d *direction) wait() error {
	var timeout *unix.Timespec
	if len(d.inFlight) > 0 {
		timeout = new(unix.NsecToTimespec(max(time.Until(d.inFlight[0].due), 0).Nanoseconds()))
	}
	watched := unix.PollFd{Fd: int32(d.from), Events: unix.POLLIN}
	if len(d.inFlight) == mostInFlight {
		watched.Fd = -1
	}
	// A real wire takes no processor time from the machines at its ends. If Go's scheduler
	// knew of this wait, it would wake its other threads twenty times for each packet.
	_, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&watched)), 1, uintptr(unsafe.Pointer(timeout)), 0, 0, 0)
	if errno != 0 && errno != unix.EINTR {
		return fmt.Errorf("waiting for a packet: %w", errno)
	}
	return nil
}

// receive takes the packets that have arrived, while there is room.
func (d *direction) receive() error {
	for len(d.inFlight) < mostInFlight {
		if len(d.spare) == 0 {
			d.spare = append(d.spare, make([]byte, largestPacket))
		}
		buffer := d.spare[len(d.spare)-1]
		n, err := unix.Read(d.from, buffer)
		switch {
		case errors.Is(err, unix.EAGAIN):
			return nil
		case err != nil:
			return fmt.Errorf("reading a packet: %w", err)
		case n == 0:
			return io.EOF
		}
		d.spare = d.spare[:len(d.spare)-1]
		d.inFlight = append(d.inFlight, packet{buffer[:n], time.Now().Add(d.delay)})
	}
	return nil
}

// deliver sends the oldest packet if it is due. It sends only one, because a write runs
// the receiver's network stack, and packets that arrive meanwhile are not yet timed.
func (d *direction) deliver() error {
	if len(d.inFlight) == 0 || time.Until(d.inFlight[0].due) > 0 {
		return nil
	}
	oldest := d.inFlight[0].bytes
	d.inFlight, d.spare = d.inFlight[1:], append(d.spare, oldest[:largestPacket])
	// A device that is not yet up refuses packets with EIO.
	if _, err := unix.Write(d.to, oldest); err != nil && !errors.Is(err, unix.EIO) {
		return fmt.Errorf("writing a packet: %w", err)
	}
	return nil
}
