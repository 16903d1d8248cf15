package notifier

import (
	"encoding/binary"
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Any program that can mount is also its own second process.
func init() {
	if len(os.Args) == 3 && os.Args[0] == processName {
		serve()
		os.Exit(0)
	}
}

// serve is the second process. It returns when the mount has gone, and no
// notification is waiting in the kernel.
func serve() {
	// A service manager sends these to all of a service's processes, and the mount needs this one to stop.
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	_ = os.WriteFile("/proc/self/comm", []byte(processName), 0) // or ps would show "exe"
	socket := os.NewFile(socketFD, "mount")
	var notifications sync.WaitGroup
	for {
		const maxMessage = 512
		message := make([]byte, maxMessage)
		n, err := socket.Read(message)
		if err != nil {
			break
		}
		notifications.Go(func() {
			_, _ = unix.Write(deviceFD, message[idSize:n]) // refused only if the file has gone
			_, _ = socket.Write(message[:idSize])
		})
	}
	go failRequests() // until the process exits
	notifications.Wait()
}

// failRequests answers every request as the kernel does for a dead mount.
func failRequests() {
	// Both headers of <linux/fuse.h> start with a length, 4 more bytes, and the request's id.
	const headerSize, errorAt = 16, 4
	const maxRequest = 2 << 20 // more than the longest write
	buffer := make([]byte, maxRequest)
	for {
		_, err := unix.Read(deviceFD, buffer)
		if errors.Is(err, unix.EINTR) || errors.Is(err, unix.ENOENT) { // the request was withdrawn
			continue
		}
		if err != nil {
			return
		}
		status := -int32(unix.ENOTCONN)
		binary.NativeEndian.PutUint32(buffer, headerSize)
		binary.NativeEndian.PutUint32(buffer[errorAt:], uint32(status))
		_, _ = unix.Write(deviceFD, buffer[:headerSize]) // refused if the request takes no answer
	}
}
