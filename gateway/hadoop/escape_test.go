package hadoop

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzEscapeName(f *testing.F) {
	for _, name := range []string{"plain", "żółć", "caf\xe9", "12:30", "\uf03a", "\uf0e9", "\ufffd", "\xef\x83", "\xef\xef\x80\xba"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		for _, shown := range []string{EscapeName(name), EscapeNameAndColons(name)} {
			if !utf8.ValidString(shown) || UnescapeName(shown) != name {
				t.Errorf("%q shows as %q, which opens %q", name, shown, UnescapeName(shown))
			}
		}
		if strings.Contains(EscapeNameAndColons(name), ":") {
			t.Errorf("%q shows with a colon", name)
		}
	})
}
