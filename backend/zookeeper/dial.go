package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"syscall"
	"time"

	"github.com/go-zookeeper/zk"
)

// retryPause is the shortest wait before trying again what has just failed.
const retryPause = 20 * time.Millisecond

// A dialPlan says how a session reaches the servers.
type dialPlan struct {
	ask time.Duration // the session timeout to ask for

	// first is for Connect, until a server answers: it takes the timeout that it
	// is granted, gives each server patience, and does not try any twice.
	first    bool
	patience time.Duration
}

// A dialer is the driver's host provider, dialer and logger. Unlike the
// driver's own, it leaves names to be resolved at each attempt, and pauses
// briefly, and only once every server has failed.
//
// Its fields belong to the driver's connecting goroutine.
type dialer struct {
	dialPlan
	session *session
	parked  chan struct{} // closed once the driver does nothing but wait for Close

	servers  []string
	next     int
	failures int     // since the last handshake
	causes   []error // of those, if first
	resuming bool    // a server has granted the session
}

func (d *dialer) Init(servers []string) error {
	d.servers = servers // shuffled by the driver
	return nil
}

func (d *dialer) Len() int { return len(d.servers) }

func (d *dialer) Connected() {}

// Next sets retryStart only to stop the driver, which then fails the calls it
// has queued, and sleeps for a second or until it is closed.
func (d *dialer) Next() (server string, retryStart bool) {
	d.next = (d.next + 1) % len(d.servers)
	ended := d.session.ctx.Err() != nil
	if ended && !isClosed(d.parked) {
		close(d.parked)
	}
	return d.servers[d.next], ended
}

func (d *dialer) Printf(format string, args ...any) {
	d.session.cfg.Logger.Debug("ZooKeeper driver: " + fmt.Sprintf(format, args...))
}

func (d *dialer) dial(network, addr string, _ time.Duration) (net.Conn, error) {
	s := d.session
	if d.failures > 0 && d.failures%len(d.servers) == 0 {
		pause := min(retryPause<<min(d.failures/len(d.servers), 6), s.ttl/20)
		sleep(s.ctx, pause/2+rand.N(pause/2+1))
	}
	if s.ctx.Err() != nil {
		return nil, context.Cause(s.ctx)
	}
	if !d.first {
		d.patience = max(s.ttl/4, time.Second)
	}
	deadline := time.Now().Add(d.patience)
	ctx, cancel := context.WithDeadline(s.ctx, deadline)
	defer cancel()
	conn, err := s.cfg.DialStore(ctx, network, addr)
	if err != nil {
		return nil, d.failed(addr, err)
	}
	return newSocket(d, conn, addr, deadline), nil
}

// failed records why a server could not be used.
func (d *dialer) failed(addr string, err error) error {
	s := d.session
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		err = fmt.Errorf("it hung up, as it does without a quorum, past maxClientCnxns, or over a mismatch in TLS or certificates: %w", err)
	}
	err = fmt.Errorf("ZooKeeper at %s: %w", addr, err)
	d.failures++
	if d.first {
		d.causes = append(d.causes, err)
		if len(d.causes) == len(d.servers) {
			s.end(oneLine(d.causes))
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dialErr = err
	return err
}

// admit judges a server's answer to the handshake.
func (d *dialer) admit(sessionID int64, timeout time.Duration) error {
	s := d.session
	switch {
	case sessionID == 0:
		s.end(errExpired)
		return errExpired
	case timeout <= 0:
		return errNotZooKeeper
	case d.first:
		s.ttl, d.first = timeout, false
	case timeout < s.ttl:
		err := fmt.Errorf("a session timeout of %v is less than the TTL of %v: give all servers the same maxSessionTimeout", timeout, s.ttl)
		if d.resuming {
			s.end(err) // the leader now counts less than the holders were promised
		}
		return err
	}
	d.failures, d.resuming = 0, true
	return nil
}

// stop ends the driver of a session that has ended. Its Close takes a second if
// it comes while the driver is leaving a connection, so that is waited out.
func (d *dialer) stop(events <-chan zk.Event) {
	for running := true; running; {
		select {
		case <-d.parked:
			running = false
		case _, running = <-events:
		}
	}
	d.session.driver.Close()
	for range events { // closed when the driver is done
	}
}

// oneLine is errors.Join without the line breaks.
func oneLine(errs []error) error {
	err := errs[0]
	for _, next := range errs[1:] {
		err = fmt.Errorf("%w; %w", err, next)
	}
	return err
}
