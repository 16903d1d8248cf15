package shell

import (
	"fmt"
	"math/bits"
	"strconv"
	"strings"
	"syscall"
	"unicode"
)

// size writes a number in full or, with -h, as Hadoop rounds it.
func (c *invocation) size(n uint64) string {
	if c.flags.has("h") {
		return rounded(n)
	}
	return strconv.FormatUint(n, 10)
}

// rounded writes a number with a unit and one decimal, unless the number is a whole count of its unit.
func rounded(n uint64) string {
	const units = " KMGTPE"
	power := max(bits.Len64(n)-1, 0) / 10
	if power == 0 {
		return strconv.FormatUint(n, 10)
	}
	unit := uint64(1) << (10 * power)
	if n%unit == 0 {
		return fmt.Sprintf("%d %c", n/unit, units[power])
	}
	tenths := n/unit*10 + (n%unit*10+unit/2)/unit
	if tenths == 10240 {
		tenths, power = 10, power+1
	}
	return fmt.Sprintf("%d.%d %c", tenths/10, tenths%10, units[power])
}

// kinds has each type's letter in -ls and its words in -stat.
var kinds = map[uint32]struct{ letter, words string }{
	syscall.S_IFREG:  {"-", "regular file"},
	syscall.S_IFDIR:  {"d", "directory"},
	syscall.S_IFLNK:  {"l", "symlink"},
	syscall.S_IFIFO:  {"p", "fifo"},
	syscall.S_IFSOCK: {"s", "socket"},
	syscall.S_IFBLK:  {"b", "block special file"},
	syscall.S_IFCHR:  {"c", "character special file"},
}

// coding names how a file is stored. For a directory it names the erasure coding of new files, if any.
func (it item) coding() string {
	switch {
	case it.attr.Coding != nil:
		return it.attr.Coding.Name()
	case it.isFile():
		return "Replicated"
	}
	return ""
}

// maskUnprintable replaces each character that cannot be printed with a question mark.
func maskUnprintable(text string) string {
	return strings.Map(func(char rune) rune {
		if unicode.IsGraphic(char) && char != unicode.ReplacementChar {
			return char
		}
		return '?'
	}, text)
}

// tablePage is the most rows that are held to line up their columns.
const tablePage = 10000

// table prints rows in columns, two spaces apart.
type table struct {
	*invocation
	header []string // printed before the first row, if there is one
	right  bool     // aligns all columns but the first to the right
	rows   [][]string
}

func (t *table) add(row ...string) {
	if t.header != nil {
		t.rows, t.header = append(t.rows, t.header), nil
	}
	t.rows = append(t.rows, row)
	if len(t.rows) >= tablePage {
		t.flush()
	}
}

func (t *table) flush() {
	widths := map[int]int{}
	for _, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], len(cell))
		}
	}
	for _, row := range t.rows {
		for i, cell := range row {
			if t.right && i > 0 {
				row[i] = fmt.Sprintf("%*s", widths[i], cell)
			} else if i < len(row)-1 {
				row[i] = fmt.Sprintf("%-*s", widths[i], cell)
			}
		}
		t.print(strings.Join(row, "  "), "\n")
	}
	t.rows = nil
}
