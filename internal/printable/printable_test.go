package printable

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

var awkward = []string{
	"plain", "two words", "été", "it's", `back\slash`, "$(id)", "a\nb", "\x1b[2J", "\xff\xfe", "\u009b", "\u202egnp.exe", "$'x'", "\x017", "",
}

func TestShellWordsComeBackFromBash(t *testing.T) {
	output, err := exec.Command("bash", "-c", `printf '%s\0' `+Shell(awkward...)).Output()
	if want := strings.Join(awkward, "\x00") + "\x00"; err != nil || string(output) != want {
		t.Errorf("got %q, %v; want %q", output, err, want)
	}
}

func TestOrdinaryNamesAreLeftAlone(t *testing.T) {
	for _, name := range []string{"/a/b", "two words", "été 日本", "it's"} {
		if Name(name) != name {
			t.Errorf("%q became %q", name, Name(name))
		}
	}
}

func FuzzOutputIsOnlyText(f *testing.F) {
	for _, name := range awkward {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		for _, shown := range []string{Text(name), Name(name), Shell(name)} {
			if !utf8.ValidString(shown) || strings.ContainsFunc(shown, func(char rune) bool { return !strconv.IsGraphic(char) }) {
				t.Errorf("%q became %q", name, shown)
			}
		}
	})
}
