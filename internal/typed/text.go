package typed

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns up to limit bytes of a file's text, as UTF-8 and without a byte-order mark.
func Read(file io.Reader, limit int64) ([]byte, error) {
	return io.ReadAll(io.LimitReader(transform.NewReader(file, textunicode.BOMOverride(transform.Nop)), limit))
}

func isQuote(r rune) bool { return r == '`' || unicode.Is(unicode.Quotation_Mark, r) }

// isBlank is true of spaces, and of characters that do not show, such as a byte-order mark.
func isBlank(r rune) bool { return unicode.IsSpace(r) || unicode.In(r, unicode.Cc, unicode.Cf) }

func unquote(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return isQuote(r) || isBlank(r) })
}

// lead matches what is copied along with a token: a login link, an HTTP header, or the command that takes it.
var lead = regexp.MustCompile(`(?is)^(.*/login\s*#|(authorization:\s*)?bearer\s|.*\bdfs\s+join\s)`)

// Token returns the token or the invitation in some pasted text. It may be quoted, wrapped over
// several lines, or at the end of a login link.
func Token(text string) string {
	return strings.Map(func(r rune) rune {
		if isBlank(r) || isQuote(r) || strings.ContainsRune(`<>\`, r) {
			return -1
		}
		return r
	}, lead.ReplaceAllString(unquote(text), ""))
}

// hadoopPrefix matches what may stand before a folder in HDFS's dfs.datanode.data.dir.
var hadoopPrefix = regexp.MustCompile(`^(?i)(\[\w+\]\s*)?(file:(//)?)?`)

// Folders reads one folder, or a list in the form of HDFS: /a,/b or [SSD]file:///a, [DISK]file:///b.
// A folder that exists is taken as it is named.
func Folders(text string) ([]string, error) {
	if _, err := os.Stat(text); err == nil || text == "" {
		return []string{text}, nil
	}
	var folders []string
	for part := range strings.SplitSeq(strings.TrimRight(text, ", "), ",") {
		folder := hadoopPrefix.ReplaceAllString(strings.TrimSpace(part), "")
		if strings.Contains(text, ",") && !strings.HasPrefix(folder, "/") {
			return nil, fmt.Errorf("%q can be read as one folder or as several: start each with a slash or, if it is one, make it first", text)
		}
		folders = append(folders, folder)
	}
	return folders, nil
}
