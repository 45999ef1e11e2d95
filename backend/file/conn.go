package file

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/anylock/anylock/backend"
)

type conn struct {
	ns  namespace
	ttl time.Duration

	mu      sync.Mutex         // guards records
	records map[string]*record // by id
}

var _ backend.Inspector = (*conn)(nil)

func (c *conn) Info() backend.Info {
	return backend.Info{TTL: c.ttl, Guarantees: backend.Guarantees{Shared: true}}
}

// Acquire is never repeated after a grant, since it cannot fail in doubt.
func (c *conn) Acquire(ctx context.Context, req backend.Request) (grant backend.Grant, err error) {
	err = c.ns.guarded(ctx, func() error {
		dir := c.ns.keyDir(req.Key)
		live, err := liveRecords(dir)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(live, func(name string) bool { return !req.Shared || !parseRecordName(name).Shared }) {
			return backend.ErrLocked
		}
		grant.ValidUntil = time.Now().Add(c.ttl)
		if grant.Token, err = c.ns.nextToken(); err != nil {
			return err
		}
		r, err := addRecord(dir, req, grant.Token)
		if err != nil {
			return err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.records[req.ID] = r
		return nil
	})
	return grant, err
}

func (c *conn) Renew(_ context.Context, holds []backend.Hold) []backend.Renewal {
	renewals := make([]backend.Renewal, len(holds))
	for i, h := range holds {
		c.mu.Lock()
		r := c.records[h.ID]
		c.mu.Unlock()
		if r == nil {
			renewals[i].Err = backend.ErrLost
		} else {
			renewals[i] = backend.Renewal{ValidUntil: time.Now().Add(c.ttl), Err: r.check()}
		}
	}
	return renewals
}

func (c *conn) Release(ctx context.Context, h backend.Hold) error {
	c.mu.Lock()
	r := c.records[h.ID]
	delete(c.records, h.ID)
	c.mu.Unlock()
	if r == nil {
		return backend.ErrLost
	}
	lost := r.check()
	if err := r.Unlock(); err != nil {
		return err
	}
	// The lock is free. What fails from here leaves litter for the next caller.
	_ = c.ns.guarded(ctx, func() error {
		_, err := c.tidy(h.Key)
		return err
	})
	return lost
}

// tidy is liveRecords that also removes the folder of a free key.
func (c *conn) tidy(key string) ([]string, error) {
	dir := c.ns.keyDir(key)
	live, err := liveRecords(dir)
	if err == nil && len(live) == 0 {
		err = ignoreMissing(os.Remove(dir))
	}
	return live, err
}

func (c *conn) Inspect(ctx context.Context, key string) (backend.Status, error) {
	status := backend.Status{Name: c.ns.keyDir(key)}
	err := c.ns.guarded(ctx, func() error {
		live, err := c.tidy(key)
		for _, name := range live {
			holder := parseRecordName(name)
			holder.Label = readLabel(filepath.Join(status.Name, name))
			status.Holders = append(status.Holders, holder)
		}
		return err
	})
	return status, err
}

func (c *conn) Close(context.Context) (err error) {
	c.mu.Lock()
	records := c.records
	c.records = map[string]*record{}
	c.mu.Unlock()
	for _, r := range records {
		err = errors.Join(err, r.Unlock())
	}
	return err
}
