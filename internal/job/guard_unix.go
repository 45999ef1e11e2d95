//go:build unix

package job

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A guard is a second process, which kills the job if this one is killed or
// frozen. It reads lines of "GROUP DEADLINE", and acts when the deadline passes
// or the pipe closes. Group 0 dismisses it.
type guard struct{ orders io.WriteCloser }

const guardArg = "--guard-job"

func startGuard() (*guard, error) {
	cmd, err := self(guardArg)
	if err != nil {
		return nil, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of what stops or kills our group
	orders, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &guard{orders}, cmd.Start()
}

func (g *guard) watch(group int, deadline time.Time) {
	// The clock is read first, so that a pause here can only bring the kill forward.
	at := uptime() + time.Until(deadline)
	_, _ = fmt.Fprintln(g.orders, group, int64(at)) // without its guard, the job still has us
}

func (g *guard) dismiss() {
	_, _ = fmt.Fprintln(g.orders, 0, 0)
	_ = g.orders.Close()
}

// Guard does the guard's work and exits, if that is what this process was
// started for. A program that calls Run must call it first.
func Guard() {
	if len(os.Args) != 2 || os.Args[1] != guardArg {
		return
	}
	signal.Ignore(Interrupts...)
	type order struct {
		group    int
		deadline time.Duration
	}
	orders := make(chan order)
	go func() {
		defer close(orders)
		for in := bufio.NewReader(os.Stdin); ; {
			var o order
			if _, err := fmt.Fscanln(in, &o.group, &o.deadline); err != nil {
				return
			}
			orders <- o
		}
	}()

	for o := <-orders; o.group > 1; {
		open := false
		group := o.group
		select {
		case o, open = <-orders:
		case <-time.After(o.deadline - uptime()):
		}
		if !open {
			_ = syscall.Kill(-group, syscall.SIGKILL)
			break
		}
	}
	os.Exit(0)
}

// uptime reads a monotonic clock that, unlike Go's, two processes can compare.
func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // fails only for an unknown clock
	return time.Duration(now.Nano())
}
