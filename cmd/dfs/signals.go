package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// echo is how soon a signal counts as a copy of the one before: timeout(1) and
// sudo signal both a process and its group.
const echo = time.Second

// onSignals returns contexts that end at the first and at the second request to
// stop. The third ends the process.
func onSignals(ctx context.Context) (first, second context.Context) {
	first, stop := context.WithCancel(ctx)
	second, hurry := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		var last time.Time
		for _, obey := range []func(){stop, hurry, func() { os.Exit(1) }} {
			for <-signals; time.Since(last) < echo; {
				<-signals
			}
			last = time.Now()
			obey()
		}
	}()
	return first, second
}

// outlive keeps a signal from ending this process. Unlike signal.Ignore, it does not pass to children.
func outlive(which os.Signal) { signal.Notify(make(chan os.Signal, 1), which) }

// outliveTerminal keeps a server going when whatever read its log is gone.
func outliveTerminal() { outlive(syscall.SIGPIPE) }

// untilHangup also ends a context when the terminal closes, unless nohup forbids it.
func untilHangup(ctx context.Context) (context.Context, context.CancelFunc) {
	if signal.Ignored(syscall.SIGHUP) {
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}
