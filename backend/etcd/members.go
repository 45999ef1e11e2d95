package etcd

import (
	"context"
	"errors"
	"sync"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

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

	closing sync.WaitGroup // clients that were left

	mu      sync.Mutex       // guards the fields below
	at      int              // index in hosts
	current *clientv3.Client // of hosts[at]; nil until it is needed
	closed  bool
}

func (m *members) do(ctx context.Context, request request) error {
	return retryUnsent(ctx, m.size(), func(ctx context.Context) error {
		cli, err := m.client()
		if err != nil {
			return err
		}
		err = classify(m.login.do(ctx, cli, request))
		if status.Code(err) == codes.Canceled && cli.Ctx().Err() != nil {
			return errHungUp
		}
		if memberAtFault(err) && !errors.Is(ctx.Err(), context.Canceled) {
			m.leave(cli, err)
		}
		return err
	})
}

// memberAtFault reports whether another member, or connection, might do better.
func memberAtFault(err error) bool {
	return isAny(err, backend.ErrUnavailable, errHandshake) &&
		!isAny(err, rpctypes.ErrLeaderChanged, rpctypes.ErrTooManyRequests, rpctypes.ErrInvalidAuthToken, rpctypes.ErrAuthOldRevision)
}

func (m *members) client() (*clientv3.Client, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return nil, errClosed
	}
	var err error
	if m.current == nil {
		m.current, err = newClient(m.hosts[m.at], m.cfg, m.login)
	}
	return m.current, err
}

// leave moves on from cli, unless another request has done so.
func (m *members) leave(cli *clientv3.Client, cause error) {
	m.mu.Lock()
	first := m.current == cli
	if first {
		m.hangUp()
		m.at = (m.at + 1) % len(m.hosts)
	}
	m.mu.Unlock()
	if first {
		m.cfg.Logger.Debug("anylock: leaving an etcd member", "member", cli.Endpoints()[0], "error", cause)
	}
}

// hangUp closes the current client in the background, as that can take seconds
// on a dead connection. m.mu is held.
func (m *members) hangUp() {
	if cli := m.current; cli != nil {
		m.closing.Go(func() { _ = cli.Close() })
		m.current = nil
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
