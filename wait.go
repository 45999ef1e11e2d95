package anylock

import (
	"container/list"
	"context"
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

	update chan struct{} // there is an outcome, or news
	freed  chan struct{} // this client has given up an entry of the key

	// Guarded by the client's mutex.
	ctx     context.Context // ends when the ticket has failed; nil until it is needed
	cancel  context.CancelFunc
	place   *list.Element // nil for a try, which does not stand in line
	tried   news          // of a try
	started bool
	decided bool      // the outcome is fixed, though it may not be here yet
	gone    departure // begun if the ticket fails once started
	lease   *Lease
	err     error
}

// acquire gets a new hold from the store.
func (c *Client) acquire(ctx context.Context, key string, o options) (*Lease, error) {
	t := &ticket{client: c, opts: o, values: ctx, arrival: time.Now(), update: make(chan struct{}, 1)}
	lease, err := t.wait(ctx, key)
	if err != nil {
		c.report(ctx, failed, t.event(key, err))
		return nil, err
	}
	reported := false
	defer func() {
		if !reported { // a hook has panicked, and nobody will have the lease to unlock
			lease.unlock(false)
		}
	}()
	c.report(ctx, granted, lease.hold.event(lease.hold.grantedAt, nil))
	reported = true
	return lease, nil
}

func (t *ticket) wait(ctx context.Context, key string) (*Lease, error) {
	c := t.client
	nudge, err := t.join(key)
	if err != nil {
		return nil, err
	}
	var budget time.Time
	if !t.opts.try() {
		budget = t.opts.waitUntil()
	}

	// Most calls are over before the next nudge, and need no timer of their own.
	if !due(budget, t.arrival.Add(c.timing.beat())) {
		select {
		case <-t.update:
		case <-ctx.Done():
		case <-nudge:
		}
	}
	var timer *time.Timer
	for announced := false; ; {
		interrupt := ctx.Err()
		c.mu.Lock()
		if c.closed {
			interrupt = ErrClosed
		}
		next := t.review(budget, interrupt)
		lease, err := t.lease, t.err
		blocked := !t.decided && t.news().busy
		c.mu.Unlock()

		if lease != nil || err != nil {
			return lease, err
		}
		if blocked && !announced {
			announced = true
			t.announce(ctx, key)
		}
		if interrupt != nil { // the grant came first, and is on its way
			<-t.update
			continue
		}

		if timer == nil {
			timer = time.NewTimer(time.Until(next))
			defer timer.Stop()
		} else {
			timer.Reset(time.Until(next))
		}
		select {
		case <-t.update:
		case <-timer.C:
		case <-ctx.Done():
		case <-c.closing:
		}
	}
}

// announce tells the observers that t waits. If a hook panics, t gives up, or it
// would be granted a lock that nobody unlocks.
func (t *ticket) announce(ctx context.Context, key string) {
	reported := false
	defer func() {
		if !reported {
			t.abandon()
		}
	}()
	t.client.report(ctx, waiting, t.event(key, nil))
	reported = true
}

func (t *ticket) abandon() {
	for ; ; <-t.update {
		t.client.mu.Lock()
		if !t.decided {
			t.fail(context.Canceled)
		}
		lease, err := t.lease, t.err
		t.client.mu.Unlock()
		if lease != nil {
			lease.unlock(false)
		}
		if lease != nil || err != nil {
			return
		}
	}
}

// join puts t in the line of key. A try goes straight to the store.
func (t *ticket) join(key string) (nudge <-chan struct{}, err error) {
	c := t.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, ErrClosed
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
	return c.nudge, nil
}

// start hands t to a worker. c.mu is held.
func (t *ticket) start() {
	t.started = true
	r := &request{ticket: t}
	for _, d := range t.line.leaving {
		r.leaving = append(r.leaving, d.done())
	}
	r.entry.Request = backend.Request{Key: t.line.key, Label: t.opts.label, Shared: t.opts.shared}
	t.client.workers.run(r.run)
}

// review fails t if its time is up, and otherwise says when to look again.
// c.mu is held.
func (t *ticket) review(budget time.Time, interrupt error) (next time.Time) {
	if t.decided {
		return time.Now().Add(t.client.timing.patience())
	}
	now, heard := time.Now(), t.news()
	giveUp := now
	if !heard.askedAt.IsZero() {
		giveUp = later(heard.askedAt, t.arrival)
	}
	giveUp = giveUp.Add(t.client.timing.patience())

	switch {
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
	if t.cancel != nil {
		t.cancel()
	}
	if t.started {
		t.line.leave(&t.gone)
	} else {
		t.line.users-- // never the last: the first in line is ahead of it
	}
	t.line.remove(t)
	signal(t.update)
}
