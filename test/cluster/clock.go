package cluster

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// With Options.Clocks, dfs is built with a changed time.Now, which adds two offsets to
// the wall clock: that of the process, and that of AllClocks. The monotonic clock is left
// alone, as when an administrator sets the date. Each offset is a file in Dir, "clock-NAME",
// with a count of nanoseconds, which the test and the processes map into memory.

const (
	// AllClocks is the name, for SetClock, of an offset that every process adds to its own.
	AllClocks = "all"
	// OtherClocks is the name of the processes that are no node or mount: `dfs up` and commands.
	OtherClocks = "other"

	clocksVariable = "DFS_TEST_CLOCKS"
)

// SetClock sets how far the clock of a node or mount is ahead of the true time. It takes
// effect at once, and holds across restarts. It may be called before the first start.
// A process goes by the name of the last of its arguments that is a folder in Data.
// On a host of package hosts it goes by the host's, if that clock was set before it started.
func (c *Cluster) SetClock(name string, ahead time.Duration) {
	c.t.Helper()
	if !c.options.Clocks {
		c.t.Fatal("SetClock needs Options.Clocks")
	}
	file, err := os.OpenFile(filepath.Join(c.Dir, "clock-"+name), os.O_RDWR|os.O_CREATE, 0o644)
	c.must(err)
	defer file.Close()
	c.must(file.Truncate(8))
	memory, err := syscall.Mmap(int(file.Fd()), 0, 8, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	c.must(err)
	atomic.StoreInt64((*int64)(unsafe.Pointer(&memory[0])), int64(ahead))
	c.must(syscall.Munmap(memory))
}

// program returns the path of the build of dfs that the cluster runs.
func (c *Cluster) program() string {
	c.t.Helper()
	if other := c.otherProgram.Load(); other != nil {
		return *other
	}
	if !c.options.Clocks && !c.options.Links {
		return Binary(c.t)
	}
	path, err := buildWithClocks()
	c.must(err)
	return path
}

var buildWithClocks = sync.OnceValues(func() (string, error) { return buildVariant("clocks", writeClockOverlay) })

func writeClockOverlay(dir string) (flags []string, err error) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return nil, fmt.Errorf("go env: %w", err)
	}
	folder := filepath.Join(strings.TrimSpace(string(root)), "src", "time")
	source, err := os.ReadFile(filepath.Join(folder, "time.go"))
	if err != nil {
		return nil, err
	}
	before, after, found := bytes.Cut(source, []byte(":= runtimeNow()"))
	if !found {
		return nil, errors.New("time.Now has changed in this version of Go: adapt writeClockOverlay")
	}
	dialer, relayed, err := writeRelayOverlay(dir) // here, so that one more build serves both
	if err != nil {
		return nil, err
	}
	changed, added, list := filepath.Join(dir, "time.go"), filepath.Join(dir, "shifted.go"), filepath.Join(dir, "overlay.json")
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {
		filepath.Join(folder, "time.go"):    changed,
		filepath.Join(folder, "shifted.go"): added,
		dialer:                              relayed,
	}})
	return []string{"-overlay", list}, errors.Join(err,
		os.WriteFile(changed, fmt.Appendf(nil, "%s:= shiftedNow()%s", before, after), 0o644),
		os.WriteFile(added, []byte(shiftedSource), 0o644),
		os.WriteFile(list, overlay, 0o644))
}

// shiftedSource is added to package time, which cannot import os or strings.
const shiftedSource = `package time

import (
	"syscall"
	"unsafe"
)

var sharedOffset, ownOffset = mapOffset("` + AllClocks + `"), mapOffset(processName())

func shiftedNow() (sec int64, nsec int32, mono int64) {
	sec, nsec, mono = runtimeNow()
	wall := sec*1e9 + int64(nsec) + *sharedOffset + *ownOffset
	return wall / 1e9, int32(wall % 1e9), mono
}

func processName() string {
	dir, _ := syscall.Getenv("` + clocksVariable + `")
	name, prefix := "` + OtherClocks + `", dir+"/data/"
	if host, _ := readFile("/proc/sys/kernel/hostname"); len(host) > 1 && syscall.Access(dir+"/clock-"+string(host[:len(host)-1]), 0) == nil {
		return string(host[:len(host)-1])
	}
	line, _ := readFile("/proc/self/cmdline")
	start, lastSlash := 0, 0
	for i, c := range line {
		if c == '/' {
			lastSlash = i
		}
		if c == 0 {
			if lastSlash > start && string(line[start:lastSlash+1]) == prefix {
				name = string(line[lastSlash+1 : i])
			}
			start = i + 1
		}
	}
	return name
}

func mapOffset(name string) *int64 {
	dir, ok := syscall.Getenv("` + clocksVariable + `")
	if !ok {
		return new(int64)
	}
	path := dir + "/clock-" + name
	if fd, err := syscall.Open(path, syscall.O_RDWR|syscall.O_CREAT, 0o644); err == nil {
		syscall.Ftruncate(fd, 8)
		syscall.Close(fd)
	}
	fd, err := syscall.Open(path, syscall.O_RDONLY, 0)
	if err != nil {
		return new(int64)
	}
	defer syscall.Close(fd)
	memory, err := syscall.Mmap(fd, 0, 8, syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		panic(err)
	}
	return (*int64)(unsafe.Pointer(&memory[0]))
}
`
