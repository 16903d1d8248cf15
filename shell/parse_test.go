package shell

import (
	"io"
	"strings"
	"testing"
)

func TestRounded(t *testing.T) {
	for n, want := range map[uint64]string{
		0: "0", 1023: "1023", 1024: "1 K", 1025: "1.0 K", 1280: "1.3 K", 1<<20 - 1: "1.0 M", 3 << 30: "3 G", 1<<64 - 1: "16.0 E",
	} {
		if got := rounded(n); got != want {
			t.Errorf("%d is %q, not %q", n, got, want)
		}
	}
}

func TestModes(t *testing.T) {
	for _, test := range []struct {
		text      string
		isDir     bool
		old, want uint32
	}{
		{"640", false, 0o6755, 0o640}, {"750", true, 0o3777, 0o2750}, {"a=r,u+w", false, 0o777, 0o644},
		{"+X", false, 0o644, 0o644}, {"+X", false, 0o744, 0o755}, {"go=rX", true, 0o1700, 0o755}, {"u+t", true, 0o755, 0o755},
	} {
		if change, ok := parseMode(test.text); !ok || change(test.old, test.isDir) != test.want {
			t.Errorf("%s does not make %o into %o", test.text, test.old, test.want)
		}
	}
}

func FuzzCommandLine(f *testing.F) {
	for _, line := range []string{"-D a=b -cp -ptx -t 3 -- a b", "-count -t -q /", "-find / -name a* -print", "u+x,g=w", "0sYQ==", "%n%"} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		if strings.Contains(line, "-fs") { // it reads a client file
			return
		}
		c := &invocation{stderr: errorLog{out: io.Discard}}
		if err := c.parse(strings.Split(line, " ")); err == nil && (len(c.args) < c.command.least || len(c.args) > c.command.most) {
			t.Errorf("%q is accepted with the arguments %q", line, c.args)
		}
		_, _ = c.parseTerms(c.args)
		if change, ok := parseMode(line); ok && change(0o644, false)&^0o1777 != 0 {
			t.Errorf("%q sets more than permissions", line)
		}
	})
}
