package namespace

import (
	"cmp"
)

// The trash and the registry expire by the steady time of edits, which a wrong clock does not
// affect. A log of feature level 1 has no steady time, and uses that of the Maintenance edit.

// expiryTime returns the time to compare expiry times with, during an edit whose time is now.
func (h *header) expiryTime(now int64) int64 { return cmp.Or(h.steady, now) }

// SteadyTime returns the latest steady time of any edit, or 0.
func (s *State) SteadyTime() int64 { return s.steady }

// AwaitsExpiry says whether the trash or the registry holds anything that will expire.
func (s *State) AwaitsExpiry() bool {
	_, _, deletion := s.first(trashDue, nil)
	_, _, record := s.first(registryDue, nil)
	return deletion || record || s.tables[versionsDue].Len()+s.tables[expiredEarly].Len() > 0
}
