package conformance

import (
	"context"
	"time"

	"github.com/anylock/anylock"
	"github.com/anylock/anylock/internal/link"
)

// These watch the moment at which the store passes the lock to a waiter.
var handOverChecks = []check{
	{clause: Warning, name: "SlowNotice", clients: 2, needs: linkFaults | expires, run: slowNotice},
	{clause: Operations, name: "BreakHandsOver", clients: 3, needs: breakable | ordered, run: breakHandsOver},
}

// A ValidUntil that counts from the notice of a grant is too late by the time
// that the notice took. There are several rounds, because a waiter may learn of
// its grant from a routine request.
func slowNotice(ctx context.Context, t *trial) error {
	a, b, delay := t.peers[0], t.peers[1], t.ttls(0.1)
	for range 3 {
		lease, err := t.take(ctx, a, key)
		if err != nil {
			return err
		}
		w := t.queue(ctx, b, key)
		b.link.Delay(link.Down, delay)
		if lease, err = t.handOver(ctx, lease, w); err != nil {
			return err
		}
		if left := time.Until(lease.ValidUntil()); left > t.ttl-delay {
			return breachf("a waiter's ValidUntil is %v away, though the TTL is %v and its notice took %v: it must count from a request",
				left.Round(time.Millisecond), t.ttl, delay)
		}
		b.link.Heal()
		if err := unlock(ctx, lease); err != nil {
			return err
		}
	}
	return nil
}

// A waiter that Break swept away would soon queue again. Only a newcomer who
// gets in first shows that it lost its place.
func breakHandsOver(ctx context.Context, t *trial) error {
	a, b, c := t.peers[0], t.peers[1], t.peers[2]
	if _, err := t.take(ctx, a, key); err != nil {
		return err
	}
	w := t.queue(ctx, b, key)
	b.link.Delay(link.Up, t.ttls(0.1))
	if err := c.Break(ctx, key); err != nil {
		return during("breaking the lock", err)
	}
	_, err := c.TryLock(ctx, key)
	if err := matches("a newcomer's try, after a Break with a waiter in line,", err, anylock.ErrLocked); err != nil {
		return err
	}
	_, err = w.granted(t.patience())
	return during("after Break", err)
}
