package store

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"dfs/internal/wake"
	"dfs/rpc"
)

// checkPatience is how long Disks waits for fresh figures.
const checkPatience = 200 * time.Millisecond

// upkeep is a volume's background work. Some is done for callers that must not wait for the disk.
type upkeep struct {
	quit    chan struct{} // closed when the volume closes
	running sync.WaitGroup

	// hidden has the replicas that were deleted while the disk was hung. volume.mu guards it.
	hidden                 []replica
	checks                 chan chan struct{} // each is closed after a check
	needsProbe, needsErase wake.Signal
}

// start runs the volume's compaction, and keeps its advance of space.
func (v *volume) start() {
	v.compactor.request()
	v.upkeep.running.Go(v.compactor.run)
	v.upkeep.running.Go(func() { v.space.keepAdvance(v.upkeep.quit, func() bool { return v.err() == nil }) })
}

// runUpkeep serves until the volume closes.
func (v *volume) runUpkeep() {
	for {
		select {
		case <-v.upkeep.quit:
			return
		case done := <-v.upkeep.checks:
			v.check()
			close(done)
		case <-v.upkeep.needsErase:
			v.eraseHidden()
		case <-v.upkeep.needsProbe:
			if v.err() == nil {
				v.probe()
			}
		}
	}
}

// check measures the disk, and fails it if it has been unmounted or swapped.
func (v *volume) check() {
	if v.err() == nil && v.checkMarker() == nil {
		_ = v.measure()
	}
}

// checkAll checks the volumes side by side, and does not wait for the slow ones.
func (s *Store) checkAll(volumes []*volume) {
	var checks []chan struct{}
	for _, v := range volumes {
		if s.manual || v.err() != nil {
			v.check()
			continue
		}
		done := make(chan struct{})
		select {
		case v.upkeep.checks <- done:
			if !v.pace.slow() {
				checks = append(checks, done)
			}
		default:
		}
	}
	late := time.After(checkPatience)
	for _, done := range checks {
		select {
		case <-done:
		case <-late:
			return
		}
	}
}

// Disks describes the disks. It fails any that is no longer mounted.
func (s *Store) Disks() (disks []*rpc.Disk) {
	s.checkAll(s.all())
	inUse, pending := s.disks.snapshot()
	for _, v := range inUse {
		disks = append(disks, v.status())
	}
	for _, v := range pending {
		if v.pace.hung.Load() && !v.closing.Load() {
			disks = append(disks, &rpc.Disk{Path: printable(v.path), Pace: rpc.Disk_HUNG, Failure: "it has hung while it was being loaded"})
		}
	}
	return slices.Concat(disks, s.disks.drainedDisks())
}

func (v *volume) status() *rpc.Disk {
	status := &rpc.Disk{Path: printable(v.path)}
	if v.draining.Load() {
		status.Removal = rpc.Disk_DRAINING
	}
	if err := v.err(); err != nil {
		status.Failure = err.Error()
		return status
	}
	if v.pace.hung.Load() {
		status.Pace = rpc.Disk_HUNG
	}
	if v.pace.lost.Load() {
		status.Pace, status.Failure = rpc.Disk_HUNG, "it has hung for longer than dead_after"
		return status
	}
	status.DelayMs = uint32(time.Duration(v.pace.delay.Load()).Milliseconds())
	if device := v.space.device.Load(); device != 0 {
		boot, _, _ := strings.Cut(rpc.Machine(), "/") // containers share their machine's file systems
		status.FileSystem = fmt.Sprintf("%s/%x", boot, device)
	}
	status.CapacityBytes = uint64(v.space.capacity.Load())
	if status.Removal == rpc.Disk_DRAINING {
		status.LacksRoom = v.lacksRoom.Load()
	} else {
		status.FreeBytes = uint64(v.space.room.Load())
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	status.UsedBytes, status.Replicas = uint64(v.index.bytes), uint64(v.index.replicas)
	return status
}
