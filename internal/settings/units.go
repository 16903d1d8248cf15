package settings

import (
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/xhit/go-str2duration/v2"

	"dfs/internal/typed"
)

// unit is a way in which people type and read numbers.
type unit struct {
	parse  func(string) (int64, error)
	format func(int64) string
}

var (
	count = unit{typed.Count, func(n int64) string { return strconv.FormatInt(n, 10) }}
	size  = unit{typed.Size, formatExactSize}
	rate  = unit{
		parse:  func(text string) (int64, error) { return typed.Size(strings.TrimSuffix(text, "/s")) },
		format: formatExactSize,
	}
	duration = unit{
		parse: func(text string) (int64, error) {
			d, err := typed.Duration(text)
			return int64(d), err
		},
		format: func(n int64) string { return str2duration.String(time.Duration(n)) },
	}
)

// ParseSize reads a number of bytes in a logged edit, so what it does never changes.
// What people type goes to typed.Size.
func ParseSize(text string) (int64, error) { return units.RAMInBytes(text) }

// FormatSize rounds a number of bytes for people to read.
func FormatSize(bytes int64) string { return units.BytesSize(float64(bytes)) }

// formatExactSize returns text that reads back as the same number.
func formatExactSize(bytes int64) string {
	if back, _ := typed.Size(FormatSize(bytes)); back == bytes {
		return FormatSize(bytes)
	}
	return strconv.FormatInt(bytes, 10)
}
