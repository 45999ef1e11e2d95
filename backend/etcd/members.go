package etcd

import (
	"context"
	"errors"
	"sync"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/anylock/anylock/backend"
)

// members talks to one member at a time. When that one fails a request, it
// hangs up and dials the next, or the same again if there is no other. Holds
// are on the lease, not the connection, so hanging up frees nothing.
//
// The driver's own way is to take its endpoints in turn, silent ones included,
// and to wait a second or more before it dials again.
type members struct {
	hosts []string
	cfg   backend.Config
	login *login

	closing sync.WaitGroup // members that were left

	mu      sync.Mutex // guards the fields below
	at      int        // index in hosts
	current *member    // hosts[at]; nil until it is needed
	closed  bool
}

type member struct {
	cli      *clientv3.Client
	requests sync.WaitGroup // in flight
}

func (m *members) do(ctx context.Context, request request) error {
	return retryUnsent(ctx, m.size(), func(ctx context.Context) error {
		to, err := m.enter()
		if err != nil {
			return err
		}
		defer to.requests.Done()
		err = classify(m.login.do(ctx, to.cli, request))
		if memberAtFault(err) && !errors.Is(ctx.Err(), context.Canceled) {
			m.leave(to, err)
		}
		return err
	})
}

// memberAtFault reports whether another member, or connection, might do better.
func memberAtFault(err error) bool {
	return isAny(err, backend.ErrUnavailable, errHandshake) &&
		!isAny(err, rpctypes.ErrLeaderChanged, rpctypes.ErrTooManyRequests, rpctypes.ErrInvalidAuthToken, rpctypes.ErrAuthOldRevision)
}

// enter returns the current member, with one more request in flight.
func (m *members) enter() (*member, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return nil, errClosed
	}
	if m.current == nil {
		cli, err := newClient(m.hosts[m.at], m.cfg, m.login)
		if err != nil {
			return nil, err
		}
		m.current = &member{cli: cli}
	}
	m.current.requests.Add(1)
	return m.current, nil
}

func (m *members) client() (*clientv3.Client, error) {
	to, err := m.enter()
	if err != nil {
		return nil, err
	}
	to.requests.Done() // nobody waits for a watch
	return to.cli, nil
}

// leave moves on from a member, unless another request has done so.
func (m *members) leave(from *member, cause error) {
	m.mu.Lock()
	first := m.current == from
	if first {
		m.hangUp()
		m.at = (m.at + 1) % len(m.hosts)
	}
	m.mu.Unlock()
	if first {
		m.cfg.Logger.Debug("anylock: leaving an etcd member", "member", from.cli.Endpoints()[0], "error", cause)
	}
}

// hangUp ends the watches on the current member now, and the connection after
// its requests, which may be only slow. m.mu is held.
func (m *members) hangUp() {
	if old := m.current; old != nil {
		m.current = nil
		m.closing.Go(func() {
			_ = old.cli.Watcher.Close()
			old.requests.Wait()
			_ = old.cli.Close()
		})
	}
}

func (m *members) size() int    { return len(m.hosts) }
func (m *members) dialed() bool { return true }

func (m *members) close() {
	m.mu.Lock()
	m.closed = true
	m.hangUp()
	m.mu.Unlock()
	m.closing.Wait()
}
