package fuseops

import (
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hanwen/go-fuse/v2/fuse"
)

func TestOnlyUnblockedEndingSignalsEndAWait(t *testing.T) {
	for status, want := range map[string]bool{
		"SigPnd:\t0000000000000100\n":                            true,
		"ShdPnd:\t0000000000004000\nSigBlk:\t0000000000000002\n": true,
		"ShdPnd:\t0000000000004000\nSigBlk:\t0000000000004000\n": false,
		"SigPnd:\t0000000000400000\nShdPnd:\t0000000000010000\n": false,
	} {
		if parseThreadStatus(status).toldToEnd() != want {
			t.Errorf("%q: want %v", status, want)
		}
	}
}

func TestThreadsOfAProcessShareADeletion(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	otherThread := make(chan int)
	go func() { otherThread <- syscall.Gettid() }()
	callers := newCallerCache()
	process := func(thread int) uint64 { return callers.deleting(fuse.Caller{Pid: uint32(thread)}).Process }
	ours := process(syscall.Gettid())
	if ours != process(<-otherThread) || ours == process(os.Getppid()) || ours>>pidBits == 0 {
		t.Fatalf("this process is %#x", ours)
	}
}

func FuzzProc(f *testing.F) {
	f.Add("a) R (b\n")
	f.Add("Groups:\t1 x 99999999999\nTgid:")
	f.Fuzz(func(t *testing.T, program string) {
		parseThreadStatus(program)
		_, _ = parseStartTime(program)
		// A program chooses its own name, in which the kernel escapes line breaks.
		status := parseThreadStatus("Name:\t" + strings.ReplaceAll(program, "\n", `\n`) + "\nTgid:\t7\nGroups:\t4 24 \n")
		started, err := parseStartTime("7 (" + program + ") S" + strings.Repeat(" 0", 18) + " 1234 0")
		if status.process != 7 || !slices.Equal(status.groups, []uint32{4, 24}) || started != 1234 || err != nil {
			t.Fatalf("got %+v, %d, %v", status, started, err)
		}
	})
}
