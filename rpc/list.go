package rpc

import "cmp"

// PageSize returns the most entries that an answer to the request has.
func (l *List) PageSize() int {
	const largest = 1024
	return int(min(cmp.Or(l.GetLimit(), largest), largest))
}
