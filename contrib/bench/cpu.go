package main

import (
	"time"

	"golang.org/x/sys/unix"
)

// cpuTimes holds, by pid, the processor time that processes have used.
type cpuTimes map[int]time.Duration

// readCPU leaves out processes that have ended. It reads their CPU clocks, because
// /proc counts in steps of 10 ms, which is as long as some rows take.
func readCPU(pids []int) cpuTimes {
	times := cpuTimes{}
	for _, pid := range pids {
		// This is the id that clock_getcpuclockid(3) returns.
		clock := int32(^pid<<3 | 2)
		var used unix.Timespec
		if unix.ClockGettime(clock, &used) == nil {
			times[pid] = time.Duration(used.Nano())
		}
	}
	return times
}

// childrenCPU returns the time that this process's finished children have used.
func childrenCPU() time.Duration {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &usage) // It fails only for a bad argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// since returns the time that all the processes have used since an earlier reading.
func (now cpuTimes) since(earlier cpuTimes) (total time.Duration) {
	for pid, used := range now {
		total += used - earlier[pid]
	}
	return total
}
