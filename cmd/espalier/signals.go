package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// untilSignal returns a context that ends at SIGINT, SIGTERM or SIGHUP. After stop, they kill again.
func untilSignal() (signalled context.Context, stop context.CancelFunc) {
	return signal.NotifyContext(context.Background(), stopSignals()...)
}

// stopSignals readies the process to catch those signals, and lists them.
func stopSignals() []os.Signal {
	// Ctrl-C also ends a tee that reads the log, and the next line must not end the run unsaved.
	signal.Ignore(syscall.SIGPIPE)
	stoppers := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		stoppers = append(stoppers, syscall.SIGHUP)
	}
	return stoppers
}
