package anylock

import (
	"container/list"
	"context"
	"slices"
	"time"

	"github.com/anylock/anylock/backend"
)

// A ticket is one call's wish for a lock. This file is the caller's side, which
// does no I/O and so is always on time; a worker runs the store's side, in
// request.go.
type ticket struct {
	client  *Client
	line    *line
	opts    options
	arrival time.Time
	values  context.Context // the caller's context, to pass on to the lease

	ctx    context.Context // ends when the caller has gone
	cancel context.CancelFunc
	update chan struct{} // there is an outcome, or news
	freed  chan struct{} // this client has given up an entry of the key

	// Guarded by the client's mutex.
	place   *list.Element // nil for a try, which does not stand in line
	tried   news          // of a try
	started bool
	decided bool          // the outcome is fixed, though it may not be here yet
	gone    chan struct{} // see line.leaving; set if the ticket failed once started
	lease   *Lease
	err     error
}

// acquire gets a new hold from the store.
func (c *Client) acquire(ctx context.Context, key string, o options) (*Lease, error) {
	t := &ticket{client: c, opts: o, values: ctx, arrival: time.Now(), update: make(chan struct{}, 1)}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	defer t.cancel()

	lease, err := t.wait(ctx, key)
	if err != nil {
		c.report(ctx, failed, t.event(key, err))
		return nil, err
	}
	c.report(ctx, granted, lease.hold.event(lease.hold.grantedAt, nil))
	return lease, nil
}

func (t *ticket) wait(ctx context.Context, key string) (*Lease, error) {
	c := t.client
	if err := t.join(key); err != nil {
		return nil, err
	}
	var budget time.Time
	if !t.opts.try() {
		budget = t.opts.waitUntil()
	}
	timer := time.NewTimer(time.Until(earlier(budget, t.arrival.Add(c.timing.patience()))))
	defer timer.Stop()

	var (
		interrupt error
		announced bool
	)
	done, closing := ctx.Done(), c.closing
	for {
		select {
		case <-t.update:
		case <-timer.C:
		case <-done:
			done, interrupt = nil, ctx.Err()
		case <-closing:
			closing, interrupt = nil, ErrClosed
		}

		c.mu.Lock()
		next := t.review(budget, interrupt)
		lease, err := t.lease, t.err
		blocked := !t.decided && t.news().busy
		c.mu.Unlock()

		if lease != nil || err != nil {
			return lease, err
		}
		timer.Reset(time.Until(next))
		if blocked && !announced {
			announced = true
			c.report(ctx, waiting, t.event(key, nil))
		}
	}
}

// join puts t in the line of key. A try goes straight to the store.
func (t *ticket) join(key string) error {
	c := t.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return ErrClosed
	}
	t.line = c.enter(key)
	if !t.opts.try() {
		t.place = t.line.waiters.PushBack(t)
	}
	if t.opts.try() || t.line.first() == t {
		t.start()
	}
	if t.news().telling() {
		signal(t.update)
	}
	return nil
}

// start hands t to a worker. c.mu is held.
func (t *ticket) start() {
	t.started = true
	r := &request{ticket: t, leaving: slices.Clone(t.line.leaving)}
	r.entry.Request = backend.Request{Key: t.line.key, Label: t.opts.label, Shared: t.opts.shared}
	t.client.workers.run(r.run)
}

// review fails t if its time is up, and otherwise says when to look again.
// c.mu is held.
func (t *ticket) review(budget time.Time, interrupt error) (next time.Time) {
	now, heard := time.Now(), t.news()
	giveUp := now
	if !heard.askedAt.IsZero() {
		giveUp = later(heard.askedAt, t.arrival)
	}
	giveUp = giveUp.Add(t.client.timing.patience())

	switch {
	case t.decided:
	case interrupt == ErrClosed: //nolint:errorlint // set by wait itself
		t.fail(ErrClosed)
	case interrupt != nil:
		t.fail(both(t.obstacle(now), interrupt))
	case due(giveUp, now):
		t.fail(t.obstacle(now))
	case !due(budget, now):
		return earlier(budget, giveUp)
	case heard.telling(): // else the first attempt has yet to complete
		t.fail(both(t.obstacle(now), context.DeadlineExceeded))
	}
	return giveUp
}

func (t *ticket) news() news {
	if t.opts.try() {
		return t.tried
	}
	return t.line.news
}

// obstacle says why t has no lock yet. c.mu is held.
func (t *ticket) obstacle(now time.Time) error {
	heard := t.news()
	silent := !heard.askedAt.IsZero() && now.Sub(heard.askedAt) > t.client.timing.grace()
	switch {
	case heard.failure != nil:
		return heard.failure
	case heard.busy && !silent:
		return ErrLocked
	}
	return errNoAnswer
}

// fail decides t against the caller. c.mu is held.
func (t *ticket) fail(err error) {
	t.decided, t.err = true, err
	if t.started {
		t.gone = t.line.leave()
	} else {
		t.line.users-- // never the last: the first in line is ahead of it
	}
	t.line.remove(t)
	signal(t.update)
}
