package disk

import (
	"errors"
	"time"
)

// firstPatience is how long a Timed waits for a disk that has not been slow.
const firstPatience = 5 * time.Second

// ErrLate says that a write has not ended in time. It may still take effect.
var ErrLate = errors.New("the disk does not answer")

// Timed runs the writes of one small file, and does not wait for ever on a hung disk.
// One goroutine at a time may use it.
type Timed struct {
	lateWrites int        // in a row
	running    chan error // the result of a late write; nil if there is none
}

// Do returns the error of write, or ErrLate. No write starts until the late one has
// ended. Each that is late doubles the patience, so a slow disk is written in the end.
func (t *Timed) Do(write func() error) error {
	if t.running != nil && len(t.running) == 0 {
		return ErrLate
	}
	result := make(chan error, 1)
	t.running = result
	go func() { result <- write() }() // nothing can stop it but the disk's answer
	select {
	case err := <-result:
		t.lateWrites, t.running = 0, nil
		return err
	case <-time.After(firstPatience << t.lateWrites):
		t.lateWrites++
		return ErrLate
	}
}
