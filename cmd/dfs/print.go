package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"dfs/internal/logqueue"
	"dfs/internal/printable"
)

// say prints one line. It escapes the control characters in the arguments.
func say(format string, args ...any) { fmt.Println(printable.Text(fmt.Sprintf(format, args...))) }

// table prints rows in columns. A long one is printed a page at a time.
type table struct {
	*tabwriter.Writer
	rows int
}

const tablePage = 10000

func newTable(headings ...string) *table {
	t := &table{Writer: tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	if len(headings) > 0 {
		t.row(headings...)
	}
	return t
}

func (t *table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = printable.Text(cell)
	}
	fmt.Fprintln(t, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	t.rows++
	if t.rows%tablePage == 0 {
		_ = t.Flush() // the caller's final Flush reports the error
	}
}

// newProgress returns a bar that shows only on a terminal. A total of -1 is unknown.
func newProgress(what string, total int64, more ...progressbar.Option) *progressbar.ProgressBar {
	return progressbar.NewOptions64(total, append(more,
		progressbar.OptionSetDescription(printable.Text(what)),
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish())...)
}

func printJSON[T any](value T) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func localTime(nanoseconds int64) string { return time.Unix(0, nanoseconds).Format(time.DateTime) }

// serverLog returns the log of a process that runs until it is stopped.
func (a *app) serverLog(to io.Writer, name string) *slog.Logger {
	surviveBrokenPipe()
	var level slog.Level
	if text := os.Getenv("DFS_LOG"); text != "" && level.UnmarshalText([]byte(text)) != nil {
		fmt.Fprintf(os.Stderr, "dfs: $DFS_LOG is %q, which is not debug, info, warn or error: using info\n", text)
	}
	a.log = logqueue.New(to)
	logger := slog.New(slog.NewTextHandler(a.log, &slog.HandlerOptions{Level: level})).With("process", name)
	slog.SetDefault(logger)
	return logger
}

// spin shows a spinner on a terminal, for work of unknown length. Call stop before printing.
func spin(what string) (stop func()) {
	bar := newProgress(what, -1)
	return sync.OnceFunc(func() { _ = bar.Finish() })
}
