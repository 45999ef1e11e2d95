package anylock

import (
	"context"
	"math/rand/v2"
	"time"
)

// timing derives every period in the core from the TTL that the store granted.
type timing time.Duration

func (t timing) ttl() time.Duration { return time.Duration(t) }

// grace is how long before ValidUntil a holder is told to stop.
func (t timing) grace() time.Duration { return t.ttl() / 10 }

// beat is the longest time between renewals, and between a waiter's requests.
func (t timing) beat() time.Duration { return t.ttl() * 3 / 10 }

// reserve is the validity at which a hold is due for renewal, even before the
// next beat. It covers a silence of TTL/5 and the grace, with TTL/10 to spare.
func (t timing) reserve() time.Duration { return t.ttl() * 4 / 10 }

// fresh is the validity that a grant needs to be believed without a renewal.
func (t timing) fresh() time.Duration { return t.ttl() / 2 }

// callTimeout bounds a call to the store other than a renewal.
func (t timing) callTimeout() time.Duration { return t.ttl() / 2 }

// renewTimeout outlasts a silence of TTL/5, and ends before the next beat.
func (t timing) renewTimeout() time.Duration { return t.ttl() / 4 }

// renewPause is the least time between two rounds of renewal.
func (t timing) renewPause() time.Duration { return t.ttl() / 20 }

// patience is how long a waiter bears with a store that does not answer: an
// outage of a TTL, and the time to reconnect after it.
func (t timing) patience() time.Duration { return t.ttl() * 5 / 4 }

// A backoff spaces out attempts, doubling up to a limit. Its pauses are random,
// so that clients which failed together do not return together.
type backoff struct {
	limit, next time.Duration
}

func (t timing) retries() backoff { return backoff{limit: t.grace()} }

func (t timing) polls() backoff { return backoff{limit: min(t.grace(), 100*time.Millisecond)} }

func (b *backoff) pause() time.Duration {
	b.next = min(max(2*b.next, 2*time.Millisecond), b.limit)
	return b.next - rand.N(b.next/2+1)
}

// sleep waits for d, or until wake is ready, and reports whether ctx is alive.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// earlier returns the earlier of two deadlines, where zero means none.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// due reports whether a deadline has come, where zero means none.
func due(deadline, now time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }
