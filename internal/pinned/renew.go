package pinned

import (
	"context"
	"time"

	"github.com/anylock/anylock/backend"
)

// A ping is one session's part in a renewal.
type ping struct {
	safeUntil time.Time // of the session, when the renewal began
	ended     chan struct{}
	answered  bool // guarded by pool.mu
}

// Renew pings each session once. Only a session can free its locks, so one that
// answers still has them all.
func (c *conn) Renew(ctx context.Context, holds []backend.Hold) []backend.Renewal {
	p := c.pool
	homes := make([]*session, len(holds))
	pings := map[*session]*ping{}

	p.mu.Lock()
	if !c.closed {
		for i, h := range holds {
			if cl := c.claims[h.ID]; cl != nil && cl.session != nil {
				homes[i] = cl.session
				if pings[cl.session] == nil {
					pings[cl.session] = cl.session.ping(ctx)
				}
			}
		}
		p.tend(ctx)
	}
	p.mu.Unlock()

	results := map[*session]backend.Renewal{nil: {Err: backend.ErrLost}}
	for s, ping := range pings {
		results[s] = s.renewal(ctx, ping)
	}
	renewals := make([]backend.Renewal, len(holds))
	for i, s := range homes {
		renewals[i] = results[s]
	}
	return renewals
}

// ping starts a ping on a goroutine of its own, so that one that hangs delays no
// other. pool.mu is held.
func (s *session) ping(ctx context.Context) *ping {
	p := &ping{safeUntil: s.safeUntil, ended: make(chan struct{})}
	s.users++
	s.pool.tasks.Go(func() {
		defer close(p.ended)
		err := s.do(ctx, &op{kind: opPing})
		s.pool.mu.Lock()
		defer s.pool.mu.Unlock()
		s.users--
		p.answered = err == nil
	})
	return p
}

// renewal waits for p. Behind a long line of calls its turn may not come in time,
// but then their statements have proved the session just as well.
func (s *session) renewal(ctx context.Context, p *ping) backend.Renewal {
	select {
	case <-p.ended:
	case <-ctx.Done():
	}
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	switch {
	case s.err != nil:
		return backend.Renewal{Err: s.lost()}
	case p.answered, s.safeUntil.After(p.safeUntil):
		return backend.Renewal{ValidUntil: s.safeUntil}
	default:
		return backend.Renewal{Err: backend.Unavailable(errSilent)}
	}
}

// tend sees to the sessions that no renewal keeps alive, before the server ends
// them. The main one is kept, so that a busy application cannot shut tries out
// of its pool; the others are given back. p.mu is held.
func (p *pool) tend(ctx context.Context) {
	for _, s := range p.sessions {
		switch {
		case s.err != nil || s.users > 0 || time.Since(s.heard) < p.ttl/3:
		case s == p.main:
			s.ping(context.WithoutCancel(ctx))
		case s.idle():
			s.retire()
		}
	}
}
