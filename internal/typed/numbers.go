// Package typed reads what people type and paste: counts, sizes, durations, tokens and
// lists of folders. Flags, settings, attributes and the web pages all use it.
//
// It takes every spelling that has one meaning. It refuses one that has two, and a number
// that would be rounded to zero, because zero often means "off" or "no limit".
//
// What it accepts may grow, so nothing that applies a logged edit may call it. The leader
// turns a value into its plain form before that is logged (see Xattr).
package typed

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/docker/go-units"
	"github.com/xhit/go-str2duration/v2"
)

var (
	// term matches a number and its unit, at the start of a text.
	term = regexp.MustCompile(`^(\.?\d(?:[.,_' ]?\d)*)([eE]\+?\d\d?)? ?(\pL*),? ?`)
	// twoReadings matches 1,500 and 1.500. Each is 1500 in some countries, and 1.5 in others.
	twoReadings = regexp.MustCompile(`^([1-9]\d?\d?)[.,](\d\d\d)$`)
	grouped     = regexp.MustCompile(`^[1-9]\d?\d?((,\d\d\d)+(\.\d+)?|(\.\d\d\d)+|([_' ]\d\d\d)+([.,]\d+)?)$`)
	ungrouped   = regexp.MustCompile(`^\d*[.,]?\d+$`)
)

// quantity is a kind of number.
type quantity struct {
	example string
	// unit returns what one of a unit is worth. It returns 0 for an unknown one.
	unit func(name string) (int64, error)
	// sums says that terms can follow each other, as in 1h30m.
	sums bool
}

// Count reads a whole number. In it k, M and G are powers of 1000, and Ki, Mi and Gi of 1024.
func Count(text string) (int64, error) {
	return quantity{example: "a whole number such as 3, 20000 or 1M", unit: countUnit}.parse(text)
}

// Size reads a number of bytes. As in Hadoop, k, m and g are powers of 1024.
func Size(text string) (int64, error) {
	return quantity{example: "a size such as 128MiB, 128m or 134217728", unit: sizeUnit}.parse(text)
}

// Duration reads a length of time. A day has 24 hours, and a year 365 days.
func Duration(text string) (time.Duration, error) {
	if strings.TrimSpace(text) == "0" {
		return 0, nil
	}
	nanoseconds, err := quantity{example: "a duration such as 90s, 10m or 7 days", unit: durationUnit, sums: true}.parse(text)
	return time.Duration(nanoseconds), err
}

var errMalformed = errors.New("malformed")

func (q quantity) parse(text string) (int64, error) {
	total, err := q.sum(strings.TrimPrefix(strings.Join(strings.Fields(unquote(text)), " "), "+"))
	if errors.Is(err, errMalformed) {
		return 0, fmt.Errorf("%.64q is not %s", text, q.example)
	}
	if err != nil {
		return 0, fmt.Errorf("%.64q %w", text, err)
	}
	switch whole := new(big.Int).Quo(total.Num(), total.Denom()); {
	case !whole.IsInt64():
		return 0, fmt.Errorf("%.64q is too large", text)
	case whole.Sign() == 0 && total.Sign() != 0:
		return 0, fmt.Errorf("%.64q would be rounded to 0: write 0 if you mean that", text)
	default:
		return whole.Int64(), nil
	}
}

// sum adds up the terms of a text, exactly.
func (q quantity) sum(text string) (*big.Rat, error) {
	const maxLength = 100
	total := new(big.Rat)
	for more := true; more; more = text != "" {
		parts := term.FindStringSubmatch(text[:min(len(text), maxLength)])
		if parts == nil || len(text) > maxLength || !q.sums && parts[0] != text {
			return nil, errMalformed
		}
		text = text[len(parts[0]):]
		worth, err := q.unit(parts[3])
		if err != nil || worth == 0 {
			return nil, cmp.Or(err, errMalformed)
		}
		number, err := decimal(parts[1], parts[2], parts[3])
		if err != nil {
			return nil, err
		}
		if worth == 1 && !number.IsInt() {
			return nil, errMalformed // the unit was probably forgotten
		}
		total.Add(total, number.Mul(number, big.NewRat(worth, 1)))
	}
	return total, nil
}

// decimal reads digits that may be grouped in threes, and may have a decimal point or comma.
// The unit is only for the advice in an error.
func decimal(digits, exponent, unit string) (*big.Rat, error) {
	if parts := twoReadings.FindStringSubmatch(digits); parts != nil {
		return nil, fmt.Errorf("can be read in two ways: write %s%s%s or %[1]s.%[2]s0%[3]s", parts[1], parts[2], exponent+unit)
	}
	if !ungrouped.MatchString(digits) {
		if !grouped.MatchString(digits) {
			return nil, errMalformed
		}
		separator := digits[strings.IndexAny(digits, ".,_' "):][:1]
		digits = strings.ReplaceAll(digits, separator, "")
	}
	// With a point in it, a number that starts with 0 is not taken for octal.
	whole, fraction, _ := strings.Cut(strings.ReplaceAll(digits, ",", "."), ".")
	number, ok := new(big.Rat).SetString(whole + "." + fraction + "0" + exponent)
	if !ok {
		return nil, errMalformed
	}
	return number, nil
}

func countUnit(name string) (int64, error) {
	name, parse := strings.ToLower(name), units.FromHumanSize
	if strings.Contains(name, "b") {
		return 0, nil // bytes, or billions
	}
	if strings.HasSuffix(name, "i") {
		name, parse = name+"b", units.RAMInBytes
	}
	worth, _ := parse("1" + name)
	return max(worth, 0), nil
}

func sizeUnit(name string) (int64, error) {
	if len(name) == 2 && unicode.IsUpper(rune(name[0])) && name[1] == 'b' {
		return 0, fmt.Errorf("can be read as bits or as bytes: for bytes, write %ciB", name[0])
	}
	name = strings.ToLower(name)
	if prefix, spelled := strings.CutSuffix(strings.TrimSuffix(name, "s"), "byte"); spelled {
		name = cmp.Or(sizePrefixes[prefix], prefix) + "b"
	} else if strings.HasSuffix(name, "i") {
		name += "b"
	}
	worth, _ := units.RAMInBytes("1" + name)
	return max(worth, 0), nil
}

var sizePrefixes = map[string]string{"kilo": "k", "mega": "m", "giga": "g", "tera": "t", "peta": "p"}

// timeWords has the library's name for each unit that people spell out.
var timeWords = map[string]string{
	"msec": "1ms", "millisecond": "1ms", "sec": "1s", "second": "1s", "min": "1m", "minute": "1m", "hr": "1h", "hour": "1h",
	"day": "1d", "wk": "1w", "week": "1w", "y": "365d", "yr": "365d", "year": "365d",
}

func durationUnit(name string) (int64, error) {
	if name == "M" {
		return 0, errors.New("can be read as minutes or as months: write min, or a number of days")
	}
	name = strings.ToLower(name)
	worth, _ := str2duration.ParseDuration(cmp.Or(timeWords[strings.TrimSuffix(name, "s")], "1"+name))
	return int64(worth), nil
}
