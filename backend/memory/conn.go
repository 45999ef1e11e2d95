package memory

import (
	"context"
	"errors"

	"github.com/anylock/anylock/backend"
)

type conn struct {
	store   *Store
	cfg     backend.Config
	onClose func() // nil unless the store is named
}

var _ interface {
	backend.Conn
	backend.Queue
	backend.Inspector
	backend.Breaker
} = (*conn)(nil)

func (c *conn) name(key string) name { return name{c.cfg.Namespace, key} }

func (c *conn) Info() backend.Info {
	return backend.Info{
		TTL:        c.cfg.TTL,
		Guarantees: backend.Guarantees{Ordered: true, Notified: true, Expires: true, Shared: true, Breakable: true},
	}
}

func (c *conn) Acquire(_ context.Context, req backend.Request) (backend.Grant, error) {
	return c.ask(req, false)
}

func (c *conn) Enqueue(_ context.Context, req backend.Request) (backend.Grant, error) {
	return c.ask(req, true)
}

func (c *conn) ask(req backend.Request, stay bool) (backend.Grant, error) {
	s, n := c.store, c.name(req.Key)
	if err := s.lock(); err != nil {
		return backend.Grant{}, err
	}
	defer s.mu.Unlock()
	e := s.find(n, req.ID)
	if e == nil {
		e = s.add(n, c, req)
	}
	e.extend()
	s.promote(n)
	if e.token == 0 && !stay {
		s.remove(n, e)
	}
	return e.grant()
}

func (c *conn) Await(ctx context.Context, req backend.Request) (backend.Grant, error) {
	s, n := c.store, c.name(req.Key)
	for {
		if err := s.lock(); err != nil {
			return backend.Grant{}, err
		}
		e := s.find(n, req.ID)
		grant, err := e.grant()
		s.mu.Unlock()
		if err == nil || e == nil {
			return grant, err
		}
		select {
		case <-e.changed:
		case <-ctx.Done():
			return grant, err
		}
	}
}

func (c *conn) Renew(_ context.Context, holds []backend.Hold) []backend.Renewal {
	renewals := make([]backend.Renewal, len(holds))
	for i, h := range holds {
		renewals[i].Err = c.with(h, func(_ name, e *entry) {
			e.extend()
			renewals[i].ValidUntil = e.expires
		})
	}
	return renewals
}

func (c *conn) Release(_ context.Context, h backend.Hold) error {
	return c.with(h, func(n name, e *entry) { c.store.remove(n, e) })
}

// with runs f on the entry of h, under the store's mutex.
func (c *conn) with(h backend.Hold, f func(name, *entry)) error {
	s, n := c.store, c.name(h.Key)
	if err := s.lock(); err != nil {
		return err
	}
	defer s.mu.Unlock()
	e := s.find(n, h.ID)
	if e == nil {
		return backend.ErrLost
	}
	f(n, e)
	return nil
}

func (c *conn) Inspect(_ context.Context, key string) (backend.Status, error) {
	s := c.store
	if err := s.lock(); err != nil {
		return backend.Status{}, err
	}
	defer s.mu.Unlock()
	status := backend.Status{Name: backend.Naming{}.Name(key)}
	if c.cfg.Namespace != "" {
		status.Name = c.cfg.Namespace + ":" + status.Name
	}
	for _, e := range s.queues[c.name(key)] {
		if e.token != 0 {
			status.Holders = append(status.Holders, backend.Holder{ID: e.ID, Token: e.token, Label: e.Label, Shared: e.Shared})
		}
	}
	return status, nil
}

func (c *conn) Break(_ context.Context, key, id string) error {
	s := c.store
	if err := s.lock(); err != nil {
		return err
	}
	defer s.mu.Unlock()
	if !s.end(c.name(key), id, errors.New("it was broken")) {
		return backend.ErrNotHeld
	}
	return nil
}

func (c *conn) Close(context.Context) error {
	if c.onClose != nil {
		c.onClose()
	}
	return nil
}
