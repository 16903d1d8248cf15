package store

import (
	"os"
	"sync/atomic"
	"time"

	"dfs/internal/disk"
	"dfs/rpc"
)

// TickInterval is how often Tick must be called.
const TickInterval = 100 * time.Millisecond

const (
	// longCall is how long a single call must take to make its disk slow. A disk is
	// also slow if all its recent syncs took rpc.SlowDelay.
	longCall = time.Second
	// A slow disk must be quick for leastHold before it is used again. The time doubles
	// each time that it is slow again within relapseTime, as under a load it cannot bear.
	leastHold, mostHold = 2 * time.Second, 16 * time.Second
	relapseTime         = time.Minute

	probeInterval = 500 * time.Millisecond
	probeName     = "probe"
)

// ErrHung is the failure of work that would have had to wait for a hung disk.
var ErrHung = rpc.Errorf(rpc.Code_UNAVAILABLE, "a disk does not answer")

// Limits says for how long a disk may leave a call unanswered.
type Limits struct {
	// Hung is when the disk is given no more work.
	Hung time.Duration
	// Lost is when its replicas count as gone, until it answers.
	Lost time.Duration
}

// pace is how quickly a disk answers. Only Tick changes it.
type pace struct {
	delay     atomic.Int64 // a time.Duration
	hung      atomic.Bool
	readsHang atomic.Bool
	// The replicas are hidden before the disk is reported as lost. A namenode that
	// heard of the loss first would take them for proof.
	hidden, lost atomic.Bool

	// Tick's own.
	now, slowUntil, hold, probed time.Duration
}

func (p *pace) slow() bool { return time.Duration(p.delay.Load()) >= rpc.SlowDelay }

// advance takes in one tick's delays, and says whether the disk is due for a probe.
func (p *pace) advance(delays disk.Delays, limits Limits) (probe bool) {
	p.now += TickInterval
	p.hung.Store(max(delays.Reading, delays.Changing) >= limits.Hung)
	p.readsHang.Store(delays.Reading >= limits.Hung)
	delay := delays.Syncs
	if delays.Longest >= longCall {
		delay = max(delay, delays.Longest)
	}
	switch {
	case delay >= rpc.SlowDelay:
		if !p.slow() {
			if p.now > p.slowUntil+relapseTime {
				p.hold = 0
			}
			p.hold = min(max(2*p.hold, leastHold), mostHold)
		}
		p.slowUntil = p.now + p.hold
		p.delay.Store(int64(delay))
	case p.now >= p.slowUntil:
		p.delay.Store(int64(delay))
	}
	probe = p.slow() && p.now-p.probed >= probeInterval
	if probe {
		p.probed = p.now
	}
	return probe
}

// Tick judges the pace of each disk, and says whether one has changed. One goroutine
// calls it. It never waits for a disk.
func (s *Store) Tick(limits Limits) (news bool) {
	inUse, pending := s.disks.snapshot()
	for _, v := range pending {
		_, changed := v.tick(limits)
		news = news || changed
	}
	for _, v := range inUse {
		delays, changed := v.tick(limits)
		news = v.setLost(max(delays.Reading, delays.Changing) >= limits.Lost) || changed || news
	}
	return news
}

func (v *volume) tick(limits Limits) (delays disk.Delays, changed bool) {
	p := &v.pace
	wasSlow, wasHung, readsHung := p.slow(), p.hung.Load(), p.readsHang.Load()
	delays = v.fs.Advance(TickInterval)
	if p.advance(delays, limits) {
		v.upkeep.needsProbe.Raise()
	}
	hung := p.hung.Load()
	if hung && !wasHung {
		v.logger.Warn("disk does not answer", "disk", v.path)
	} else if wasHung && !hung {
		v.logger.Info("disk answers again", "disk", v.path)
	}
	if hung && !wasHung || p.readsHang.Load() && !readsHung {
		close(*v.nextHang.Swap(new(make(chan struct{}))))
	}
	return delays, hung != wasHung || p.slow() != wasSlow
}

func (v *volume) setLost(lost bool) (changed bool) {
	if v.pace.hidden.Swap(lost) == lost {
		return false
	}
	if lost {
		v.logger.Warn("disk has hung for too long: its replicas will be copied", "disk", v.path)
	}
	v.announce()
	v.pace.lost.Store(lost)
	return true
}

// NextHang returns a channel that is closed when another disk is found hung. Work
// that was begun earlier may be stuck on that disk. Later work is refused by it.
func (s *shared) NextHang() <-chan struct{} { return *s.nextHang.Load() }

// await receives from done, unless the volume is hung, and says whether it did.
func (v *volume) await(done <-chan struct{}) bool {
	for {
		hang := v.NextHang()
		if v.pace.hung.Load() {
			return false
		}
		select {
		case <-done:
			return true
		case <-hang:
		}
	}
}

// unlessHung runs work, and returns its error. If the volume is or becomes hung, it
// returns ErrHung, and the work goes on in the background.
func (v *volume) unlessHung(work func() error) error {
	var err error
	done := make(chan struct{})
	v.detached.Go(func() {
		err = work()
		close(done)
	})
	if !v.await(done) {
		return ErrHung
	}
	return err
}

// errHung is for a request about one replica. Its code tells a client that the
// node's other replicas may be fine.
func (v *volume) errHung() error {
	return rpc.Errorf(rpc.Code_NO_REPLICA, "disk %s does not answer", v.path)
}

// probe writes and syncs a page, so that a slow disk, which gets no blocks, can show
// that it has recovered. Only the time that this takes matters.
func (v *volume) probe() {
	file, err := v.fs.OpenFile(v.pathOf(probeName), os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return
	}
	_, _ = file.WriteAt(zeros[:pageSize], 0)
	_ = file.Sync()
	_ = file.Close()
	_ = v.fs.Remove(v.pathOf(probeName))
}
