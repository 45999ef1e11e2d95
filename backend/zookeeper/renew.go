package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/anylock/anylock/backend"
)

// Renew checks each hold's child in a write. A follower that is cut off from the
// leader goes on answering reads and pings, so those prove nothing.
func (c *conn) Renew(ctx context.Context, holds []backend.Hold) []backend.Renewal {
	s := c.session()
	renewals := make([]backend.Renewal, len(holds))
	var (
		checks []*change
		owners []*backend.Renewal // of each check
	)
	for i, h := range holds {
		if e, ok := s.entry(h.ID); ok && e.node != "" {
			checks, owners = append(checks, check(e.node)), append(owners, &renewals[i])
		} else {
			renewals[i].Err = errNodeGone
		}
	}
	if len(checks) == 0 {
		if s.socket() != nil && isClosed(s.authenticated) {
			_ = s.barrier() // for the sake of waiters, whose grants count from it
		}
		return renewals
	}

	err := s.ready(ctx)
	if err == nil {
		s.commitAll(checks)
	}
	until := s.expiry()
	for i, ch := range checks {
		switch {
		case s.ctx.Err() != nil:
			owners[i].Err = fmt.Errorf("%w: %w", backend.ErrLost, context.Cause(s.ctx))
		case err != nil:
			owners[i].Err = err
		case errors.Is(ch.err, zk.ErrNoNode):
			owners[i].Err = errNodeGone
		default:
			*owners[i] = backend.Renewal{ValidUntil: until, Err: explain(ch.err, ch.path)}
		}
	}
	return renewals
}

// expiry returns the earliest time at which the session can expire.
func (s *session) expiry() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.validUntil
}

// pulse sends a read if the session has been idle for TTL/5, and returns when to
// call it again. That keeps some request under TTL/2 old and yet due, so that a
// grant at any moment has over TTL/2 left, and needs no renewal.
func (s *session) pulse() time.Duration {
	period := s.ttl / 5
	s.mu.Lock()
	var idle time.Duration
	if s.sock != nil {
		idle = time.Since(s.sock.activity.last)
	}
	s.mu.Unlock()
	if idle < period {
		return period - idle
	}
	_, _ = s.stat("/")
	return period
}
