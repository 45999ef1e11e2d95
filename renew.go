package anylock

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/anylock/anylock/backend"
)

// keepAlive renews all holds together, every beat or as soon as one needs it,
// until Close. It only ever extends them: each hold's own timer ends it.
func (c *Client) keepAlive() {
	defer c.renewTimer.Stop()
	for {
		select {
		case <-c.renewTimer.C:
		case <-c.ctx.Done():
			return
		}
		c.workers.dismiss()

		c.mu.Lock()
		c.renewAt = time.Now().Add(c.timing.beat())
		c.renewTimer.Reset(c.timing.beat())
		c.nudgeWaiters()
		holds := slices.Collect(maps.Values(c.holds))
		c.mu.Unlock()

		// A round that hangs is left behind, and the next may find a better link.
		done := make(chan struct{})
		c.workers.run(func() {
			defer close(done)
			c.renewAll(holds)
		})
		sleep(c.ctx, c.timing.renewTimeout(), done)
	}
}

// renewBy brings the next round forward to t. c.mu is held.
func (c *Client) renewBy(t time.Time) {
	if t.Before(c.renewAt) {
		c.renewAt = t
		c.renewTimer.Reset(time.Until(t))
	}
}

func (c *Client) renewAll(holds []*hold) {
	holds = slices.DeleteFunc(holds, func(h *hold) bool { return !h.renewable() })
	batch := make([]backend.Hold, len(holds))
	for i, h := range holds {
		batch[i] = h.Hold
	}

	var (
		next    time.Time
		failure error
	)
	for i, renewal := range c.renew(batch) {
		switch live := holds[i].renewed(renewal); {
		case !live:
		case renewal.Err != nil:
			failure, next = renewal.Err, earlier(next, time.Now())
		default:
			next = earlier(next, renewal.ValidUntil.Add(-c.timing.reserve()))
		}
	}
	if !next.IsZero() {
		c.mu.Lock()
		c.renewBy(later(next, time.Now().Add(c.timing.renewPause())))
		c.mu.Unlock()
	}
	if failure != nil {
		c.log.Warn("anylock: renewal failed", "error", failure)
	}
}

// renew returns a result for each hold, whatever the backend does.
func (c *Client) renew(holds []backend.Hold) []backend.Renewal {
	ctx, cancel := context.WithTimeout(c.ctx, c.timing.renewTimeout())
	defer cancel()
	renewals := c.conn.Renew(ctx, holds)
	if len(renewals) != len(holds) {
		err := fmt.Errorf("the backend answered for %d of %d holds", len(renewals), len(holds))
		return slices.Repeat([]backend.Renewal{{Err: err}}, len(holds))
	}
	for i, r := range renewals {
		if r.Err != nil && !errors.Is(r.Err, ErrUnavailable) {
			renewals[i].Err = classify(ctx, r.Err)
		}
	}
	return renewals
}
