package scale

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"dfs/internal/require"
)

const mib = 1 << 20

// process is a running program, as the kernel sees it.
type process struct {
	tb  testing.TB
	pid int
}

// cpu returns the time that all its threads have run.
func (p process) cpu() time.Duration {
	const scheduled = 2 // the kind of clock that clock_getcpuclockid(3) gives
	var used unix.Timespec
	require.OK(p.tb, unix.ClockGettime(int32(^p.pid<<3|scheduled), &used))
	return time.Duration(used.Nano())
}

func (p process) residentBytes() float64 { return p.memory("VmRSS:") }
func (p process) peakBytes() float64     { return p.memory("VmHWM:") }

func (p process) memory(field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid))
	require.OK(p.tb, err)
	_, rest, _ := strings.Cut(string(status), field)
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	require.OK(p.tb, err)
	return kib * 1024
}

// profile has perf record the process until stop is called, if the flags ask for that.
func (p process) profile(name string) (stop func()) {
	if *profiles == "" {
		return func() {}
	}
	perf := exec.Command("perf", "record", "-g", "-F", "499", "-e", "cpu-clock", "-p", fmt.Sprint(p.pid), "-o", filepath.Join(*profiles, name))
	require.OK(p.tb, perf.Start())
	return func() {
		_ = perf.Process.Signal(os.Interrupt)
		_ = perf.Wait() // it ends by that signal, or with the process
	}
}

// uncache makes the next process read a folder's files from the disk.
func uncache(tb testing.TB, folder string) {
	entries, err := os.ReadDir(folder)
	require.OK(tb, err)
	for _, entry := range entries {
		file, err := os.Open(filepath.Join(folder, entry.Name()))
		require.OK(tb, err)
		require.OK(tb, unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
		file.Close()
	}
}
