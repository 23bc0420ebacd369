package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// stopLimit is when an interrupted command is left behind, whatever it is doing. It lies
// between engine.StopGrace and the 30 s that service managers give.
const stopLimit = 28 * time.Second

var errStuck = errors.New("a pass did not stop when told to, so pvebox ends without it; the next pass carries on from here")

// interruptible returns a context that ends at the first SIGINT or SIGTERM.
// A second signal then ends the process at once.
func (a *app) interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	unwatch := context.AfterFunc(ctx, func() {
		cancel()
		a.noteInterrupt()
	})
	return ctx, func() {
		unwatch()
		cancel()
	}
}

// abandonIfStuck runs a command, and returns errStuck if it has not ended stopLimit
// after an interrupt. No context reaches a wait for a lock or for a dead file system.
func abandonIfStuck(interrupted <-chan struct{}, run func() error) error {
	ended := make(chan error, 1)
	go func() { ended <- run() }()
	select {
	case err := <-ended:
		return err
	case <-interrupted:
	}
	select {
	case err := <-ended:
		return err
	case <-time.After(stopLimit):
		return errStuck
	}
}

// complainBriefly does not wait long, as stderr may be what is stuck.
func (a *app) complainBriefly(message string) {
	written := make(chan struct{})
	go func() {
		defer close(written)
		a.complain(message)
	}()
	select {
	case <-written:
	case <-time.After(time.Second):
	}
}
