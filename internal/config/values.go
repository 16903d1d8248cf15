package config

import (
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"dfs/internal/settings"
	"dfs/internal/typed"
)

// These patterns do not check lengths. A counted repetition takes milliseconds to compile, in every command.
var (
	namePattern   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
	rackPattern   = regexp.MustCompile(`^(/[\pL\pN][\pL\pN._-]*)*$`)
	socketPattern = regexp.MustCompile(`^[A-Za-z0-9._/-]*$`)
)

func checkName(name string) error {
	if !namePattern.MatchString(name) || len(name) > 63 {
		return fmt.Errorf("%q is not a name such as \"dn1\": use up to 63 letters, digits, dots and dashes", name)
	}
	return nil
}

// CheckRack says what is wrong with the path of a rack. It may be empty.
func CheckRack(rack string) error {
	levels := strings.Split(rack, "/")[1:]
	tooLong := func(level string) bool { return utf8.RuneCountInString(level) > 63 }
	if !rackPattern.MatchString(rack) || len(levels) > 8 || slices.ContainsFunc(levels, tooLong) {
		return fmt.Errorf("%q is not a rack such as \"/rack2\" or \"/dc1/rack2\"", rack)
	}
	return nil
}

func checkSocket(socket string) error {
	if !socketPattern.MatchString(socket) || len(socket) > 100 {
		return fmt.Errorf("%q is not the name of a socket: copy the one in the namenode's own client file", socket)
	}
	return nil
}

func checkAddress(address string) error {
	if address == "" {
		return nil
	}
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf("%q is not an address such as \"host:9820\"", address)
	}
	return nil
}

// Size is a number of bytes, written as a number or as text such as "10GiB".
type Size int64

// UnmarshalText reads a size in a file. A spelling that older versions took keeps its meaning, even
// if typed.Size finds two in it: the node must still start after an upgrade.
func (s *Size) UnmarshalText(text []byte) error {
	bytes, err := settings.ParseSize(string(text))
	if err != nil || bytes < 0 {
		bytes, err = typed.Size(string(text))
	}
	*s = Size(bytes)
	return err
}

func checkSize(size Size) error {
	if size < 0 {
		return fmt.Errorf("%d is not a size: it is below zero", size)
	}
	return nil
}

// firstBad returns the first value that has a fault.
func firstBad(values ...badValue) *badValue {
	for _, value := range values {
		if value.why != nil {
			return &value
		}
	}
	return nil
}
