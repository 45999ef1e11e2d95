package pinned

import (
	"context"
	"time"

	"github.com/anylock/anylock/backend"
)

type pong struct {
	session *session
	backend.Renewal
}

// Renew pings each session once. Only a session can free its locks, so one that
// answers still has them all.
func (c *conn) Renew(ctx context.Context, holds []backend.Hold) []backend.Renewal {
	p := c.pool
	homes := make([]*session, len(holds))
	results := map[*session]backend.Renewal{}

	p.mu.Lock()
	for i, h := range holds {
		if cl := c.claims[h.ID]; cl != nil && cl.session != nil && !c.closed {
			homes[i] = cl.session
			results[cl.session] = backend.Renewal{}
		}
	}
	// Each ping has a goroutine, so that one that hangs delays no other.
	pongs := make(chan pong, len(results))
	for s := range results {
		s.ping(ctx, pongs)
	}
	if !c.closed {
		p.tend(ctx)
	}
	p.mu.Unlock()

	for pending := len(results); pending > 0; pending-- {
		select {
		case pong := <-pongs:
			results[pong.session] = pong.Renewal
		case <-ctx.Done():
			pending = 0
		}
	}

	renewals := make([]backend.Renewal, len(holds))
	unanswered := backend.Unavailable(errSilent)
	for i, s := range homes {
		switch r := results[s]; {
		case s == nil:
			renewals[i].Err = backend.ErrLost
		case r.Err == nil && r.ValidUntil.IsZero():
			renewals[i].Err = unanswered
		default:
			renewals[i] = r
		}
	}
	return renewals
}

// ping starts a ping, whose result goes to pongs. pool.mu is held.
func (s *session) ping(ctx context.Context, pongs chan<- pong) {
	s.users++
	s.pool.tasks.Go(func() {
		o := &op{kind: opPing}
		err := s.do(ctx, o)
		s.done()
		pongs <- pong{s, backend.Renewal{ValidUntil: o.validUntil, Err: err}}
	})
}

// tend sees to the sessions that no renewal keeps alive, before the server ends
// them. The main one is kept, so that a busy application cannot shut tries out
// of its pool; the others are given back. p.mu is held.
func (p *pool) tend(ctx context.Context) {
	for _, s := range p.sessions {
		switch {
		case s.err != nil || s.users > 0 || time.Since(s.heard) < p.ttl/3:
		case s == p.main:
			s.ping(context.WithoutCancel(ctx), make(chan pong, 1))
		case s.idle():
			s.retire()
		}
	}
}
