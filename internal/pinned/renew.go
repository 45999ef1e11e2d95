package pinned

import (
	"context"
	"time"

	"github.com/anylock/anylock/backend"
)

// A proof is what a renewal awaits of one session.
type proof struct {
	safeUntil time.Time       // of the session, when the renewal began
	ended     <-chan struct{} // see session.next
}

// Renew pings each session once. Only a session can free its locks, so one that
// answers still has them all.
func (c *conn) Renew(ctx context.Context, holds []backend.Hold) []backend.Renewal {
	p := c.pool
	homes := make([]*session, len(holds))
	proofs := map[*session]proof{}

	p.mu.Lock()
	if !c.closed {
		for i, h := range holds {
			if cl := c.claims[h.ID]; cl != nil && cl.session != nil {
				homes[i] = cl.session
				if _, asked := proofs[cl.session]; !asked {
					proofs[cl.session] = cl.session.prove(ctx)
				}
			}
		}
		p.tend(ctx)
	}
	p.mu.Unlock()

	results := map[*session]backend.Renewal{nil: {Err: backend.ErrLost}}
	for s, proof := range proofs {
		results[s] = s.renewal(ctx, proof)
	}
	renewals := make([]backend.Renewal, len(holds))
	for i, s := range homes {
		renewals[i] = results[s]
	}
	return renewals
}

// prove asks for a statement. Any will do, since behind a long line of calls the
// ping's own turn may come too late. pool.mu is held.
func (s *session) prove(ctx context.Context) proof {
	if s.next == nil {
		s.next = make(chan struct{})
	}
	s.ping(ctx)
	return proof{safeUntil: s.safeUntil, ended: s.next}
}

// ping has a goroutine of its own, so that one that hangs delays no other.
// pool.mu is held.
func (s *session) ping(ctx context.Context) {
	s.users++
	s.pool.tasks.Go(func() {
		defer s.done()
		_ = s.do(ctx, &op{kind: opPing}) // the outcome shows in the session
	})
}

// renewal waits for p. Failing that, it settles for the statement that was
// already in flight.
func (s *session) renewal(ctx context.Context, p proof) backend.Renewal {
	var ended bool
	select {
	case <-p.ended:
		ended = true
	case <-ctx.Done():
	}
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	switch {
	case s.err != nil:
		return backend.Renewal{Err: s.lost()}
	case ended, s.safeUntil.After(p.safeUntil):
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
