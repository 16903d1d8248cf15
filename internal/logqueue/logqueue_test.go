package logqueue

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

type blockedOutput struct {
	open  chan struct{}
	lines []string
}

func (o *blockedOutput) Write(line []byte) (int, error) {
	<-o.open
	o.lines = append(o.lines, string(line))
	return len(line), nil
}

func TestABlockedOutputCostsOneShortWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size, fitting, extra = 1 << 10, maxQueued>>10 + 1, 7
		output := &blockedOutput{open: make(chan struct{})}
		w, began := New(output), time.Now()
		for i := range fitting + extra {
			fmt.Fprintf(w, "%*d", size, i)
		}
		if waited := time.Since(began); waited != patience {
			t.Errorf("the writes waited for %v", waited)
		}

		close(output.open)
		w.Flush()
		fmt.Fprint(w, "later")
		for i, line := range output.lines[:fitting] {
			if strings.TrimSpace(line) != fmt.Sprint(i) {
				t.Fatalf("line %d is %q", i, line)
			}
		}
		if rest := output.lines[fitting:]; len(rest) != 2 || !strings.Contains(rest[0], fmt.Sprint("lines=", extra)) || rest[1] != "later" {
			t.Errorf("the log ends with %q", rest)
		}
	})
}
