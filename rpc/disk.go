package rpc

import "time"

// SlowDelay is the least delay at which a disk may count as slow.
const SlowDelay = 300 * time.Millisecond

// Delay returns delay_ms as a duration.
func (x *Disk) Delay() time.Duration { return time.Duration(x.GetDelayMs()) * time.Millisecond }
