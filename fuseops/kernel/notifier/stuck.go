package notifier

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Stuck says that a connection's mount is dead, and that its second process was
// killed too and cannot exit. Such a mount answers nothing until it is aborted.
func Stuck(connection string) bool {
	names, _ := filepath.Glob("/proc/[0-9]*/comm")
	for _, path := range names {
		if read(path) != processName+"\n" {
			continue
		}
		// Only the threads that are left have a command line.
		threads, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "task", "*"))
		for _, thread := range threads {
			if isStuck(thread, connection) {
				return true
			}
		}
	}
	return false
}

// isStuck judges a thread by its folder in /proc.
func isStuck(thread, connection string) bool {
	args := strings.Split(read(thread+"/cmdline"), "\x00")
	if len(args) < 3 || args[1] != connection {
		return false
	}
	status := map[string]string{}
	for line := range strings.Lines(read(thread + "/status")) {
		if fields := strings.Fields(line); len(fields) > 1 {
			status[fields[0]] = fields[1]
		}
	}
	pending, _ := strconv.ParseUint(status["ShdPnd:"], 16, 64)
	killed, orphaned := pending&(1<<(syscall.SIGKILL-1)) != 0, status["PPid:"] != args[2]
	// Any user can give a process this name.
	trusted := status["Uid:"] == "0" || status["Uid:"] == strconv.Itoa(os.Getuid())
	return killed && orphaned && trusted
}

func read(path string) string {
	text, _ := os.ReadFile(path) // processes come and go
	return string(text)
}
