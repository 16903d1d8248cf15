package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// onSignals returns contexts that end at the first and at the second request to
// stop. The third ends the process.
func onSignals(ctx context.Context) (first, second context.Context) {
	first, stop := context.WithCancel(ctx)
	second, hurry := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		<-signals
		stop()
		<-signals
		hurry()
		<-signals
		os.Exit(1)
	}()
	return first, second
}

// outliveTerminal keeps a server going when whatever read its log is gone.
func outliveTerminal() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// untilHangup also ends a context when the terminal closes, unless nohup forbids it.
func untilHangup(ctx context.Context) (context.Context, context.CancelFunc) {
	if signal.Ignored(syscall.SIGHUP) {
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}
