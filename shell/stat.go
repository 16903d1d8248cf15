package shell

import (
	"errors"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"dfs/internal/printable"
)

func (c *invocation) stat() error {
	format := "%y"
	if strings.Contains(c.args[0], "%") {
		format = c.shift()
	}
	if err := checkCount(c.args, 1, unlimited); err != nil {
		return err
	}
	return c.each(c.args, c.recursively(c.flags.has("R"), func(it item) error {
		for line := range strings.SplitSeq(format, "\n") {
			c.print(c.formatStat(line, it), "\n")
		}
		return nil
	}))
}

// formatStat replaces each % and its letter with one of a file's attributes.
func (c *invocation) formatStat(format string, it item) string {
	var line strings.Builder
	for {
		before, after, _ := strings.Cut(format, "%")
		line.WriteString(before)
		if after == "" {
			return line.String()
		}
		line.WriteString(c.statField(after[:1], it))
		format = after[1:]
	}
}

func (c *invocation) statField(letter string, it item) string {
	attr, moment := it.attr, time.Unix(0, it.attr.Mtime)
	if letter == "x" || letter == "X" {
		moment = time.Unix(0, attr.Atime)
	}
	switch letter {
	case "a":
		return strconv.FormatUint(uint64(attr.Mode&0o7777), 8)
	case "A":
		return printable.Permissions(attr.Mode)
	case "b":
		return strconv.FormatUint(attr.Size, 10)
	case "F":
		return kinds[it.kind()].words
	case "g":
		return c.names.Group(attr.Gid)
	case "n":
		return it.name()
	case "o", "r":
		if !it.isFile() {
			return "0"
		} else if letter == "r" {
			return strconv.Itoa(int(attr.Replication))
		}
		return strconv.FormatUint(attr.BlockSize, 10)
	case "u":
		return c.names.User(attr.Uid)
	case "x", "y":
		return moment.UTC().Format(time.DateTime)
	case "X", "Y":
		return strconv.FormatInt(moment.UnixMilli(), 10)
	}
	return letter
}

func (c *invocation) test() error {
	if len(c.flags) == 0 {
		return usageErrorf("No test flag given")
	} else if len(c.flags) > 1 {
		return usageErrorf("Only one test flag is allowed")
	}
	return c.visitAll(c.expandAll(c.args, lookup{follow: true}), func(it item) error {
		passed, err := c.passes(it)
		if !passed {
			c.stderr.failed.Store(true)
		}
		return err
	})
}

func (c *invocation) passes(it item) (bool, error) {
	switch {
	case !it.exists() || it.isSymlink():
		return false, nil
	case c.flags.has("d"):
		return it.isDir(), nil
	case c.flags.has("f"):
		return it.isFile(), nil
	case c.flags.has("s"):
		return it.attr.Size > 0, nil
	case c.flags.has("z"):
		return it.attr.Size == 0, nil
	case c.flags.has("r"):
		return c.may(it, unix.R_OK)
	case c.flags.has("w"):
		return c.may(it, unix.W_OK)
	}
	return true, nil
}

func (c *invocation) may(it item, access uint32) (bool, error) {
	_, err := c.dfs.ByRef().Access(c.ctx, it.ref(), access)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EROFS) || isAbsent(err) {
		return false, nil
	}
	return err == nil, err
}
