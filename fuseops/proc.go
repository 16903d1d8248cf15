package fuseops

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// endingSignals has a bit for each signal that asks a program to end, as in /proc.
const endingSignals = 1<<(syscall.SIGKILL-1) | 1<<(syscall.SIGINT-1) | 1<<(syscall.SIGTERM-1) |
	1<<(syscall.SIGQUIT-1) | 1<<(syscall.SIGHUP-1)

// threadStatus is what /proc/TID/status says. A request's pid is a thread's id.
type threadStatus struct {
	program          string
	process          uint32
	namespaces       int // the pid namespaces from that of /proc down to the thread's
	groups           []uint32
	pending, blocked uint64
}

func (s threadStatus) toldToEnd() bool { return s.pending&^s.blocked&endingSignals != 0 }

// procFolder returns where the processes of the mount's pid namespace are. After `unshare --pid`, /proc may
// still be that of an outer one, where a request's pid means another process, with other groups. The
// mount then makes a proc file system of its own, which is attached nowhere and lasts until it exits.
var procFolder = sync.OnceValues(func() (string, error) {
	own, err := os.ReadFile("/proc/self/status")
	if err != nil || parseThreadStatus(string(own)).namespaces <= 1 {
		return "/proc/", err
	}
	proc, err := unix.Fsopen("proc", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return "", err
	}
	defer func() { _ = unix.Close(proc) }()
	if err := unix.FsconfigCreate(proc); err != nil {
		return "", err
	}
	root, err := unix.Fsmount(proc, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV|unix.MOUNT_ATTR_NOEXEC)
	return "/proc/self/fd/" + strconv.Itoa(root) + "/", err
})

var errUnseen = errors.New("the caller is outside the mount's pid namespace")

func readProc(id uint32, name string) (string, error) {
	if id == 0 {
		return "", errUnseen
	}
	folder, err := procFolder()
	if err != nil {
		return "", err
	}
	text, err := os.ReadFile(folder + strconv.FormatUint(uint64(id), 10) + "/" + name)
	return string(text), err
}

func readThreadStatus(thread uint32) (threadStatus, error) {
	text, err := readProc(thread, "status")
	return parseThreadStatus(text), err
}

// parseThreadStatus takes a value that it cannot read as 0, and leaves out such a group.
func parseThreadStatus(text string) threadStatus {
	var status threadStatus
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(line, ":")
		value = strings.TrimSpace(value)
		switch key {
		case "Name":
			status.program = value
		case "Tgid":
			process, _ := strconv.ParseUint(value, 10, 32)
			status.process = uint32(process)
		case "NSpid":
			status.namespaces = len(strings.Fields(value))
		case "Groups":
			for field := range strings.FieldsSeq(value) {
				if group, err := strconv.ParseUint(field, 10, 32); err == nil {
					status.groups = append(status.groups, uint32(group))
				}
			}
		case "SigPnd", "ShdPnd":
			pending, _ := strconv.ParseUint(value, 16, 64)
			status.pending |= pending
		case "SigBlk":
			status.blocked, _ = strconv.ParseUint(value, 16, 64)
		}
	}
	return status
}

// readStartTime returns when a process started, in ticks since boot. Calling it for
// a FLUSH or a mapped write can deadlock: a process in execve closes and unmaps files
// while it holds a lock that reading its stat needs.
func readStartTime(process uint32) (uint64, error) {
	text, err := readProc(process, "stat")
	if err != nil {
		return 0, err
	}
	return parseStartTime(text)
}

func parseStartTime(stat string) (uint64, error) {
	// Field 2 is the program's name in brackets, and may hold anything.
	const firstField, startTimeField = 3, 22
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= startTimeField-firstField {
		return 0, errors.New("the process's stat is too short")
	}
	return strconv.ParseUint(fields[startTimeField-firstField], 10, 64)
}
