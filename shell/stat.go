package shell

import (
	"errors"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"dfs/internal/printable"
	"dfs/rpc"
)

func (c *call) stat() error {
	format := "%y"
	if strings.Contains(c.args[0], "%") {
		format = c.shift()
	}
	if err := checkCount(c.args, 1, many); err != nil {
		return err
	}
	return c.each(c.args, c.tree(c.flags.has("R"), func(it item) error {
		for line := range strings.SplitSeq(format, "\n") {
			c.print(c.fill(line, it), "\n")
		}
		return nil
	}))
}

// fill replaces each % and its letter with a fact of a file.
func (c *call) fill(format string, it item) string {
	var line strings.Builder
	for {
		before, after, _ := strings.Cut(format, "%")
		if line.WriteString(before); after == "" {
			return line.String()
		}
		line.WriteString(c.fact(after[:1], it))
		format = after[1:]
	}
}

func (c *call) fact(letter string, it item) string {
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

func (c *call) test() error {
	if len(c.flags) == 0 {
		return misuse("No test flag given")
	} else if len(c.flags) > 1 {
		return misuse("Only one test flag is allowed")
	}
	return c.visitAll(c.expandAll(c.args, lookup{follow: true}), func(it item) error {
		passed, err := c.passes(it)
		if !passed {
			c.fail()
		}
		return err
	})
}

func (c *call) passes(it item) (bool, error) {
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

func (c *call) may(it item, access uint32) (bool, error) {
	_, err := c.dfs.Do(c.ctx, &rpc.Request{Op: &rpc.Request_Open{Open: &rpc.Open{Ref: it.ref(), Access: access}}})
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EROFS) || isAbsent(err) {
		return false, nil
	}
	return err == nil, err
}
