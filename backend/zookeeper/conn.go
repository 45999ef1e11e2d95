package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/anylock/anylock/backend"
)

// A conn is a succession of sessions. It knows nothing about locks that would
// outlast the session which took them.
type conn struct {
	ensemble *ensemble
	cfg      backend.Config
	root     string
	acl      []zk.ACL
	ttl      time.Duration // as granted to the first session

	running sync.WaitGroup

	mu      sync.Mutex // guards the fields below
	current *session
	closed  bool
}

var (
	_ backend.Queue     = (*conn)(nil)
	_ backend.Inspector = (*conn)(nil)
	_ backend.Breaker   = (*conn)(nil)
)

// Connect implements [backend.Backend].
func (e *ensemble) Connect(ctx context.Context, cfg backend.Config) (backend.Conn, error) {
	if err := e.validate(); err != nil {
		return nil, err
	}
	c := &conn{ensemble: e, cfg: cfg, root: rootPath(e.chroot, cfg.Namespace), acl: e.nodeACL()}

	// Each server gets one attempt, and an equal share of the time.
	patience := 10 * time.Second
	if deadline, ok := ctx.Deadline(); ok {
		patience = time.Until(deadline)
	}
	s := c.start(dialPlan{
		ask:      min(cfg.TTL+time.Millisecond-1, math.MaxInt32*time.Millisecond).Truncate(time.Millisecond),
		patience: patience / time.Duration(len(e.servers)),
		first:    true,
	})
	c.current = s

	stop := context.AfterFunc(ctx, func() { s.end(fmt.Errorf("no answer from %v: %w", e, ctx.Err())) })
	err := s.checkAccess(ctx)
	if !stop() && err == nil {
		err = backend.Unavailable(ctx.Err())
	}
	if err != nil {
		_ = c.Close(ctx)
		return nil, err
	}
	c.ttl = s.ttl
	return c, nil
}

// checkAccess does what locking will do, and leaves no trace. A server accepts
// any digest password; only an ACL shows that it is wrong.
func (s *session) checkAccess(ctx context.Context) error {
	probe := s.root + "/%probe" // no key has this name
	for {
		if err := s.ready(ctx); err != nil {
			if s.ctx.Err() != nil {
				err = context.Cause(s.ctx)
			}
			return explainDial(err)
		}
		_, err := s.multi(
			&zk.CreateRequest{Path: probe, Acl: s.acl, Flags: zk.FlagEphemeral},
			&zk.DeleteRequest{Path: probe, Version: anyVersion},
		)
		if err == nil {
			return nil
		}
		if errors.Is(err, zk.ErrNoNode) {
			err = s.makeContainer(s.root)
		}
		if err = explain(err, s.root+"/"); err != nil && !errors.Is(err, backend.ErrUnavailable) {
			return err
		}
		if err != nil && !sleep(ctx, retryPause) {
			return err
		}
	}
}

func (c *conn) Info() backend.Info {
	info := backend.Info{
		TTL: c.ttl,
		TLS: c.cfg.TLS != nil,
		Guarantees: backend.Guarantees{
			Distributed: true, Ordered: true, Notified: true, Expires: true,
			Durable: true, DurableTokens: true, Shared: true, Breakable: true,
		},
	}
	if (c.ttl - c.cfg.TTL).Abs() >= time.Millisecond {
		info.Advice = append(info.Advice, fmt.Sprintf(
			"ZooKeeper clamped the TTL from %v to %v: ask for that, or change minSessionTimeout and maxSessionTimeout on the servers",
			c.cfg.TTL, c.ttl))
	}
	return info
}

// session returns the present session, after replacing one that has ended.
func (c *conn) session() *session {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current.ctx.Err() != nil && !c.closed {
		c.current = c.start(dialPlan{ask: c.ttl})
	}
	return c.current
}

// connected returns the present session once it can take calls.
func (c *conn) connected(ctx context.Context) (*session, error) {
	s := c.session()
	err := s.ready(ctx)
	if err != nil && s.ctx.Err() != nil {
		s = c.session()
		err = s.ready(ctx)
	}
	return s, err
}

func (c *conn) Close(ctx context.Context) error {
	c.mu.Lock()
	c.closed = true
	s := c.current
	c.mu.Unlock()

	done := make(chan struct{})
	go func() {
		defer close(done)
		if s.socket() != nil {
			s.removeIdleLocks(0)
			s.driver.Close() // the server deletes what is left of ours
		}
		s.end(errClosed)
		c.running.Wait()
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		s.end(errClosed)
		return backend.Unavailable(ctx.Err())
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
