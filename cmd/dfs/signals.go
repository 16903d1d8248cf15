package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// A signal within duplicateWindow of the one before counts as the same request.
// timeout(1) and sudo signal both a process and its group, so their signal arrives twice.
const duplicateWindow = time.Second

// onSignals returns contexts that end at the first and at the second request to
// stop. The third ends the process.
func onSignals(ctx context.Context) (first, second context.Context) {
	first, stop := context.WithCancel(ctx)
	second, kill := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		var last time.Time
		for _, act := range []func(){stop, kill, func() { os.Exit(1) }} {
			<-signals
			for time.Since(last) < duplicateWindow {
				<-signals
			}
			last = time.Now()
			act()
		}
	}()
	return first, second
}

// surviveSignal keeps a signal from ending this process. Unlike signal.Ignore, it is not inherited by children.
func surviveSignal(which os.Signal) { signal.Notify(make(chan os.Signal, 1), which) }

// surviveBrokenPipe keeps a server going when the reader of its log has exited.
func surviveBrokenPipe() { surviveSignal(syscall.SIGPIPE) }

// untilHangup also ends a context when the terminal closes, unless nohup forbids it.
func untilHangup(ctx context.Context) (context.Context, context.CancelFunc) {
	if signal.Ignored(syscall.SIGHUP) {
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}
