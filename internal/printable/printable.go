// Package printable formats names and numbers for people. A file's name may hold any
// bytes, but the output never moves a cursor, starts a line or runs a command.
package printable

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"unicode/utf8"

	"dfs/internal/settings"
)

// Text escapes the characters that are not printable, as Go's string literals do.
func Text(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		char, size := utf8.DecodeRuneInString(text)
		if strconv.IsGraphic(char) && (char != utf8.RuneError || size > 1) {
			out.WriteString(text[:size])
		} else {
			out.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return out.String()
}

// Name returns a path as it is or, if that could mislead, in the quotes that
// bash reads back.
func Name(name string) string {
	if Text(name) == name && !strings.HasPrefix(name, "$'") {
		return name
	}
	var out strings.Builder
	for _, char := range []byte(name) {
		switch {
		case char == '\'' || char == '\\':
			out.WriteString(`\` + string(char))
		case char < ' ' || char > '~':
			fmt.Fprintf(&out, `\%03o`, char)
		default:
			out.WriteByte(char)
		}
	}
	return "$'" + out.String() + "'"
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Shell returns words as they would be typed at a shell.
func Shell(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		switch {
		case plainWord.MatchString(word):
			quoted[i] = word
		case Name(word) != word:
			quoted[i] = Name(word)
		default:
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// Count returns "1 file" or "2 files".
func Count[N int | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Size rounds a number of bytes.
func Size(bytes uint64) string { return settings.FormatSize(int64(bytes)) }

// Permissions writes a mode as ls does, without the type.
func Permissions(mode uint32) string {
	letters := []byte("rwxrwxrwx")
	for i := range letters {
		if mode&(0o400>>i) == 0 {
			letters[i] = '-'
		}
	}
	for class, marks := range []string{"sS", "sS", "tT"} {
		execute := &letters[3*class+2]
		if mode&(syscall.S_ISUID>>class) != 0 {
			*execute = marks[strings.IndexByte("x-", *execute)]
		}
	}
	return string(letters)
}
