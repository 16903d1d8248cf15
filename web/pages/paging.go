package pages

import (
	"math/big"
	"strings"

	"dfs/rpc"
)

// A namenode lists a directory only forward, from the name after a cursor. These functions find cursors.

// justBefore returns the greatest name that sorts before the given one.
func justBefore(name string) string {
	if name == "" || len(name) > rpc.MaxNameLength || name[len(name)-1] <= 1 {
		return name[:max(0, min(len(name)-1, rpc.MaxNameLength))]
	}
	last := len(name) - 1
	return name[:last] + string([]byte{name[last] - 1}) + strings.Repeat("\xff", rpc.MaxNameLength-len(name))
}

// lister returns the names that follow a cursor. It returns fewer than the limit only at the end.
type lister func(after string, limit int) ([]string, error)

// cursorBefore returns the cursor of the full page that ends just before a name, or of the first page.
// It bisects the range of names, so its cost depends on their length and not on their number.
func cursorBefore(end string, list lister) (string, error) {
	const limit = 4 * pageEntries
	// Low is the start, or a full page lies between it and end. Less than that lies between high and end.
	low, high := "", end
	for cursor := low; ; {
		names, err := list(cursor, limit)
		if err != nil {
			return "", err
		}
		before := 0
		for before < len(names) && names[before] < end {
			before++
		}
		switch {
		case before == limit:
			low = names[before-pageEntries-1]
		case before > pageEntries:
			return names[before-pageEntries-1], nil
		case before == pageEntries || cursor == low:
			return cursor, nil
		default:
			high = cursor
		}
		cursor = max(low, midway(low, high))
	}
}

// midway returns the string that sorts halfway between two names.
func midway(low, high string) string {
	sum, digits := new(big.Int), make([]byte, rpc.MaxNameLength)
	for _, name := range []string{low, high} {
		clear(digits)
		copy(digits, name)
		sum.Add(sum, new(big.Int).SetBytes(digits))
	}
	return strings.TrimRight(string(sum.Rsh(sum, 1).FillBytes(digits)), "\x00")
}
