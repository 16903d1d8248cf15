package hadoop

import (
	"strings"
	"unicode/utf8"
)

// A name in dfs is any bytes, and a name in Hadoop is Unicode. So a byte that is not part of a
// UTF-8 character shows as the private character U+F000 plus that byte, and paths are read
// the same way. A name that holds such a character itself shows with each of its bytes escaped.
const escapeBase = 0xF000

func isEscape(r rune) bool {
	return r == escapeBase+':' || r >= escapeBase+0x80 && r <= escapeBase+0xFF
}

// EscapeName returns a name or a path as valid UTF-8, which UnescapeName turns back.
func EscapeName(name string) string {
	if utf8.ValidString(name) && !strings.ContainsFunc(name, isEscape) {
		return name
	}
	var escaped strings.Builder
	for len(name) > 0 {
		r, size := utf8.DecodeRuneInString(name)
		if isEscape(r) || r == utf8.RuneError && size == 1 {
			r, size = escapeBase+rune(name[0]), 1
		}
		escaped.WriteRune(r)
		name = name[size:]
	}
	return escaped.String()
}

// EscapeNameAndColons is EscapeName for Hadoop's Java client, which fails on a listing that has a colon in any name.
func EscapeNameAndColons(name string) string {
	return strings.ReplaceAll(EscapeName(name), ":", string(rune(escapeBase+':')))
}

// UnescapeName returns the name or the path that a client means. Bytes that are not UTF-8 stay as they are.
func UnescapeName(name string) string {
	if !strings.ContainsFunc(name, isEscape) {
		return name
	}
	var plain []byte
	for len(name) > 0 {
		r, size := utf8.DecodeRuneInString(name)
		if isEscape(r) {
			plain = append(plain, byte(r-escapeBase))
		} else {
			plain = append(plain, name[:size]...)
		}
		name = name[size:]
	}
	return string(plain)
}
