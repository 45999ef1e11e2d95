// Package job runs a command so that neither it nor what it starts outlives a
// lock.
package job

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// A Lease is the lock that a job runs under.
type Lease interface {
	Context() context.Context
	ValidUntil() time.Time
}

// ErrStalled means that this process stood still for so long that the guard
// killed the job. The lock itself may have been renewed just in time.
var ErrStalled = errors.New("anylock stood still for most of a TTL, so its guard killed the command")

// Run runs cmd on this process's standard streams, forwards signals to it, and
// returns its exit status as a shell would give it.
//
// If the lease ends, every process of the job is asked to stop, and is killed
// TTL/20 before ValidUntil. If a signal ends the command, what it leaves behind
// is asked to stop too, and gets a TTL. What a command leaves behind when it
// exits by itself is its own business.
func Run(cmd *exec.Cmd, lease Lease, ttl time.Duration, signals <-chan os.Signal) (status int, err error) {
	if lease.Context().Err() != nil {
		return 0, context.Cause(lease.Context())
	}
	margin := ttl / 20
	// The guard acts only if this process cannot, so its deadline comes second.
	guardDeadline := func() time.Time { return lease.ValidUntil().Add(-margin / 2) }
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	g, err := start(cmd, guardDeadline())
	if err != nil {
		return 0, err
	}
	defer g.close()

	var (
		lost        = lease.Context().Done()
		feed        = time.Tick(margin)
		kill, poll  <-chan time.Time
		interrupted bool // the job was told to end, by us or by a signal
		terminated  bool // it has had SIGTERM
	)
	terminate := func() {
		if !terminated {
			g.signal(syscall.SIGTERM)
		}
		interrupted, terminated = true, true
	}
	for {
		select {
		case <-feed:
			g.extend(guardDeadline())
		case sig := <-signals:
			g.signal(sig)
			interrupted = interrupted || sig == syscall.SIGINT || sig == syscall.SIGTERM
			terminated = terminated || sig == syscall.SIGTERM
		case sig := <-g.stopped:
			g.suspend(lease.Context(), sig)
		case <-lost:
			lost, kill = nil, time.After(time.Until(lease.ValidUntil())-margin)
			terminate()
		case <-kill:
			g.signal(syscall.SIGKILL)
			if poll != nil {
				return status, nil
			}
			kill = time.After(margin) // and once more after the command has gone
		case status = <-g.exited:
			if g.killedByGuard(status) {
				g.signal(syscall.SIGKILL) // in case it was another, who spared the rest
				return status, ErrStalled
			}
			if g.empty() || !interrupted && status <= 128 && lease.Context().Err() == nil {
				return status, nil
			}
			terminate()
			poll = time.Tick(5 * time.Millisecond)
			if kill == nil {
				kill = time.After(ttl)
			}
		case <-poll:
			if g.empty() {
				return status, nil
			}
		}
	}
}
