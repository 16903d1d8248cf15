package settings

import (
	"strconv"
	"time"

	"github.com/docker/go-units"
	"github.com/xhit/go-str2duration/v2"
)

// unit is a way in which people type and read numbers.
type unit struct {
	example string
	parse   func(string) (int64, error)
	format  func(int64) string
}

var (
	count = unit{
		example: "a whole number",
		parse:   func(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) },
		format:  func(n int64) string { return strconv.FormatInt(n, 10) },
	}
	size = unit{
		example: "a size such as 128MiB, 128m or 134217728",
		parse:   ParseSize,
		format:  FormatSize,
	}
	duration = unit{
		example: "a duration such as 90s, 10m or 7d",
		parse: func(text string) (int64, error) {
			d, err := ParseDuration(text)
			return int64(d), err
		},
		format: func(n int64) string { return str2duration.String(time.Duration(n)) },
	}
)

// ParseSize reads a number of bytes. As in Hadoop, k, m and g are powers of 1024.
func ParseSize(text string) (int64, error) { return units.RAMInBytes(text) }

// FormatSize rounds a number of bytes for people to read.
func FormatSize(bytes int64) string { return units.BytesSize(float64(bytes)) }

// ParseDuration reads a duration, which may count days and weeks.
func ParseDuration(text string) (time.Duration, error) { return str2duration.ParseDuration(text) }
