package repair

import "time"

const firstBackoff, longestBackoff = 250 * time.Millisecond, time.Minute

// backoffs pauses the work on a block after a failure. Each pause is twice as long as the last.
type backoffs struct {
	env     *env
	timers  *timers
	byBlock map[uint64]backoff
}

type backoff struct {
	pause time.Duration
	until time.Time
}

func (b *backoffs) reset() { b.byBlock = map[uint64]backoff{} }

// start begins a block's next pause, unless it is in one.
func (b *backoffs) start(block uint64) {
	if !b.active(block) {
		pause := min(max(2*b.byBlock[block].pause, firstBackoff), longestBackoff)
		b.byBlock[block] = backoff{pause, b.timers.set(block, pause)}
	}
}

func (b *backoffs) active(block uint64) bool { return b.env.now.Before(b.byBlock[block].until) }

// forget ends a block's pause, and makes its next one the shortest.
func (b *backoffs) forget(block uint64) { delete(b.byBlock, block) }
