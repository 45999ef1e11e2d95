package pinned

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/anylock/anylock/backend"
)

// A pool is the sessions that some clients share.
type pool struct {
	settings
	account *account
	clients int // guarded by the ledger

	tasks sync.WaitGroup // open sessions and goroutines; added to under mu, before close

	mu       sync.Mutex // guards the fields below, and those of the sessions, claims and clients
	sessions []*session
	main     *session      // takes the tries; nil until it is needed
	opening  bool          // someone is opening the main session
	changed  chan struct{} // closed and replaced when main or opening changes
	closed   bool
}

func newPool(s settings, a *account) *pool {
	return &pool{settings: s, account: a, changed: make(chan struct{})}
}

// useMain returns the main session. The caller calls done on it.
func (p *pool) useMain(ctx context.Context) (*session, error) {
	for {
		p.mu.Lock()
		if p.closed {
			p.mu.Unlock()
			return nil, errClosed
		}
		if p.main != nil && !p.main.responsive() {
			p.replaceMain()
		}
		if s := p.main; s != nil && s.err == nil {
			s.users++
			p.mu.Unlock()
			return s, nil
		}
		open := p.main == nil && !p.opening
		p.opening = p.opening || open
		changed := p.changed
		p.mu.Unlock()

		if open {
			return p.open(ctx, true)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, backend.NotSent(fmt.Errorf("waiting for a connection: %w", ctx.Err()))
		}
	}
}

// replaceMain sets aside a main session that hangs or has failed, but must stay
// open for its holds. With no room in the budget and no other session to take
// over, tries wait until it closes. p.mu is held.
func (p *pool) replaceMain() {
	if p.spend() {
		p.main = nil
	} else if i := slices.IndexFunc(p.sessions, (*session).responsive); i >= 0 {
		p.main = p.sessions[i]
		p.signal()
	}
}

// useEmpty returns a session to wait on, or nil if there is none to be had. The
// caller calls done on it.
func (p *pool) useEmpty(ctx context.Context) *session {
	p.mu.Lock()
	for _, s := range p.sessions {
		if s != p.main && s.idle() {
			s.users++
			s.blocked = true
			p.mu.Unlock()
			return s
		}
	}
	p.mu.Unlock()

	// Polling is better than lining up behind the application for a connection.
	stats := p.DB.Stats()
	if stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections || !p.spend() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, p.ttl/4)
	defer cancel()
	s, err := p.open(ctx, false)
	if err != nil {
		p.refund()
		return nil
	}
	return s
}

// open adds a session with one user: the main one, or one to wait on.
func (p *pool) open(ctx context.Context, main bool) (*session, error) {
	s, err := p.pin(ctx)

	p.mu.Lock()
	if main {
		p.opening = false
		p.signal()
	}
	closed := p.closed
	if err == nil && !closed {
		p.sessions = append(p.sessions, s)
		p.tasks.Add(1)
		s.users, s.blocked = 1, !main
		if main {
			p.main = s
		}
	}
	p.mu.Unlock()

	switch {
	case err != nil && p.refusal(err):
		return nil, err
	case err != nil:
		return nil, backend.NotSent(err)
	case closed:
		s.link.discard(p.Dialect)
		return nil, errClosed
	}
	return s, nil
}

func (p *pool) pin(ctx context.Context) (*session, error) {
	conn, err := p.DB.Conn(ctx)
	if err != nil {
		return nil, err
	}
	link := Link{conn}
	prepared, err := p.Dialect.Prepare(ctx, link, p.ttl)
	if err != nil {
		link.discard(p.Dialect)
		return nil, err
	}
	return newSession(p, link, prepared), nil
}

// remove forgets a session whose connection is closed or given back.
func (p *pool) remove(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sessions = slices.DeleteFunc(p.sessions, func(other *session) bool { return other == s })
	if s == p.main {
		p.main = nil
		p.signal()
	} else {
		p.refund()
	}
	p.tasks.Done()
}

// signal wakes those who wait for a main session. p.mu is held.
func (p *pool) signal() {
	close(p.changed)
	p.changed = make(chan struct{})
}

// close ends every session. No hold binds any more.
func (p *pool) close(ctx context.Context) error {
	p.mu.Lock()
	p.closed = true
	p.signal()
	sessions := slices.Clone(p.sessions)
	for _, s := range sessions {
		if s.idle() {
			s.retire()
		} else {
			s.kill(errClosed)
		}
	}
	p.mu.Unlock()

	defer context.AfterFunc(ctx, func() {
		for _, s := range sessions {
			s.abort()
		}
	})()
	p.tasks.Wait()
	if p.Owned {
		return p.DB.Close()
	}
	return nil
}

// classify marks err as an outage, unless it is a refusal.
func (p *pool) classify(err error) error {
	if p.refusal(err) {
		return err
	}
	return backend.Unavailable(err)
}

func (p *pool) refusal(err error) bool {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return true
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return true // a TLS alert: the server does not accept our certificate
	}
	return p.Dialect.Refusal(err)
}
