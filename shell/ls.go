package shell

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"dfs/internal/printable"
)

// lister prints a listing. As in Hadoop, a column only ever grows.
type lister struct {
	*invocation
	deep                                     bool
	replication, owner, group, coding, bytes int // widths
}

// treePage is how many entries of a directory -R lines up at once.
const treePage = 100

func (c *invocation) ls() error {
	l := &lister{invocation: c, deep: c.flags.has("R") && !c.flags.has("d"), replication: 3, bytes: 10}
	return c.each(c.argsOrHome(), func(it item) error {
		if it.isDir() && !c.flags.has("d") {
			return l.list(it)
		}
		return l.show([]item{it})
	})
}

// list prints a directory a page at a time. Only a sorted listing holds all entries in memory.
func (l *lister) list(dir item) error {
	sorted := l.flags.has("t") || l.flags.has("S") || l.flags.has("r")
	pageSize := tablePage
	if l.deep && !sorted {
		pageSize = treePage
	} else if sorted && !l.deep {
		pageSize = unlimited
	}
	var page []item
	headed := l.deep || l.flags.has("C")
	flush := func(count int) error {
		if !headed && count > 0 {
			l.printLine("Found %d items", count)
		}
		if sorted && !l.deep { // Hadoop does not sort a tree
			slices.SortStableFunc(page, l.compare)
		}
		err := l.show(page)
		page, headed = page[:0], true
		return err
	}
	for entry, err := range dir.volume.list(dir) {
		if err == nil && len(page) == pageSize {
			err = flush(int(dir.attr.Children))
		}
		if err != nil {
			return err
		}
		page = append(page, entry)
	}
	return flush(len(page))
}

func (l *lister) compare(a, b item) int {
	if l.flags.has("r") {
		a, b = b, a
	}
	switch {
	case l.flags.has("t"):
		return cmp.Compare(l.timeOf(b), l.timeOf(a))
	case l.flags.has("S"):
		return cmp.Compare(b.attr.Size, a.attr.Size)
	}
	return strings.Compare(a.path, b.path)
}

func (l *lister) timeOf(it item) int64 {
	if l.flags.has("u") {
		return it.attr.Atime
	}
	return it.attr.Mtime
}

// show prints entries and, with -R, what is under each.
func (l *lister) show(page []item) error {
	l.coding = 0
	for _, it := range page {
		l.owner = max(l.owner, len(l.names.User(it.attr.Uid)))
		l.group = max(l.group, len(l.names.Group(it.attr.Gid)))
		l.bytes = max(l.bytes, len(strconv.FormatUint(it.attr.Size, 10)))
		l.coding = max(l.coding, len(it.coding()))
	}
	return l.visitAll(page, func(it item) error {
		l.print(l.line(it), "\n")
		if l.deep && it.isDir() {
			return l.list(it)
		}
		return nil
	})
}

func (l *lister) line(it item) string {
	if l.flags.has("C") {
		return it.shown
	}
	name, replication, coding := it.shown, "-", ""
	if l.flags.has("q") {
		name = maskUnprintable(name)
	}
	if it.isFile() {
		replication = strconv.Itoa(int(it.attr.Replication))
	}
	if l.flags.has("e") && l.coding > 0 {
		coding = fmt.Sprintf("%-*s ", l.coding, it.coding())
	}
	return fmt.Sprintf("%s%s%s%*s %-*s %-*s %s%*s %s %s",
		kinds[it.kind()].letter, printable.Permissions(it.attr.Mode), it.aclMark(), l.replication, replication,
		l.owner, l.names.User(it.attr.Uid), l.group, l.names.Group(it.attr.Gid),
		coding, l.bytes, l.size(it.attr.Size), time.Unix(0, l.timeOf(it)).Format("2006-01-02 15:04"), name)
}
