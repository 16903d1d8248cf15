package namespace

import (
	"cmp"
)

// Trash and records expire by the steady time of edits, which no wrong clock moves. A log
// of feature level 1 has none: there they expire by the time of the Maintenance edit.

// expiryTime returns the time by which things expire, during an edit at now.
func (h *header) expiryTime(now int64) int64 { return cmp.Or(h.steady, now) }

// SteadyTime returns the latest steady time of any edit, or 0.
func (s *State) SteadyTime() int64 { return s.steady }

// AwaitsExpiry says whether the trash or the registry holds anything that will expire.
func (s *State) AwaitsExpiry() bool {
	_, _, deletion := s.first(trashDue, nil)
	_, _, record := s.first(registryDue, nil)
	return deletion || record
}
