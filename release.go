package anylock

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/anylock/anylock/backend"
)

// An entry is what the store has, or may have, under one id.
type entry struct {
	backend.Hold

	// lateUntil is how long an unanswered request for this id may still arrive,
	// and bring the entry back. It is zero if all were answered.
	lateUntil time.Time
}

// release starts to take h out of the store. h.mu is held.
func (h *hold) release(ended time.Time) {
	h.releasing = true
	c, l := h.client, h.line

	c.mu.Lock()
	delete(c.holds, h.ID)
	l.holds = slices.DeleteFunc(l.holds, func(other *hold) bool { return other == h })
	l.leave(&h.departure)
	c.mu.Unlock()

	c.workers.run(func() {
		c.release(l, h.entry, &h.departure, func(err error) { h.released(ended, err) })
	})
}

// released takes the store's last word on h.
func (h *hold) released(ended time.Time, err error) {
	h.mu.Lock()
	if errors.Is(err, ErrLost) {
		// Past its validity the store was free to drop it, and the holder had left.
		if time.Now().Before(h.safeUntil) {
			h.lose(storeEnded(err))
		}
		err = nil
	}
	outcome, reported := cmp.Or(h.lost, err), h.reported
	h.mu.Unlock()

	if reported != nil {
		<-reported
	}
	h.client.report(h.values, released, h.event(ended, err))

	h.mu.Lock()
	defer h.mu.Unlock()
	h.settle(outcome)
}

// settle lets Unlock return, once. h.mu is held.
func (h *hold) settle(outcome error) {
	select {
	case <-h.settled:
	default:
		h.outcome = outcome
		close(h.settled)
		h.timer.Stop()
	}
}

// release takes e out of the store, on a worker. It ends d after the first
// attempt, and then tells done, if there is one, how the last one went.
func (c *Client) release(l *line, e entry, d *departure, done func(error)) {
	start := time.Now()
	err := c.releaseOnce(e, start)
	c.left(l, d)

	for retries := c.timing.retries(); errors.Is(err, ErrUnavailable); {
		if time.Since(start) > 2*c.timing.ttl() || !sleep(c.ctx, retries.pause(), nil) {
			break
		}
		if err = c.releaseOnce(e, time.Now()); errors.Is(err, ErrLost) {
			err = nil // an earlier attempt may have got through
		}
	}
	if err != nil && !errors.Is(err, ErrLost) && done == nil {
		c.log.Warn("anylock: clean-up not confirmed", "key", e.Key, "id", e.ID, "error", err)
	}
	if done != nil {
		done(err)
	}
	c.exit(l)
	c.sweep(e)
}

// sweep repeats the release until a late request can no longer undo it.
func (c *Client) sweep(e entry) {
	if e.lateUntil.IsZero() {
		return
	}
	end := e.lateUntil.Add(c.timing.grace())
	for time.Now().Before(end) && sleep(c.ctx, c.timing.grace(), nil) {
		_ = c.releaseOnce(e, time.Now()) // what this misses, the next turn or the TTL removes
	}
}

func (c *Client) releaseOnce(e entry, now time.Time) error {
	ctx := c.calls.next(now)
	return classify(ctx, c.conn.Release(ctx, e.Hold))
}
