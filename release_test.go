package anylock_test

import (
	"context"
	"testing"
	"time"

	"github.com/anylock/anylock"
)

func loseReply(send func()) error { send(); return errReset }

func TestCancelledGrantIsReleased(t *testing.T) {
	bubble(t, func(r *rig, ctx context.Context) {
		c, w := r.wired()
		short, cancel := context.WithCancel(ctx)
		w.once("ask", func(send func()) error { cancel(); time.Sleep(time.Millisecond); send(); return nil })
		_, err := c.Lock(short, "k")
		r.is(err, context.Canceled)
		r.at(0)

		_, err = c.TryLock(ctx, "k") // is not refused on account of its own leftovers
		r.is(err, nil)
		r.at(time.Millisecond)
	})
}

func TestLostReplyGivesOneHold(t *testing.T) {
	bubble(t, func(r *rig, ctx context.Context) {
		c, w := r.wired()
		w.once("ask", loseReply)
		lease, err := c.TryLock(ctx, "k")
		r.is(err, nil)

		w.once("release", loseReply)
		r.is(lease.Unlock(ctx), nil) // the repeat finds nothing, and that is no loss
		r.held("k", false)
	})
}

func TestLateRequestIsSwept(t *testing.T) {
	bubble(t, func(r *rig, ctx context.Context) {
		c, w := r.wired()
		w.once("ask", func(send func()) error { time.AfterFunc(ttl-time.Millisecond, send); return errReset })
		r.is(r.lock(c, "k").Unlock(ctx), nil)
		time.Sleep(ttl + grace)
		r.held("k", false)
	})
}

func TestUnlockOutlivesItsContext(t *testing.T) {
	bubble(t, func(r *rig, ctx context.Context) {
		c, w := r.wired()
		lease := r.lock(c, "k")
		w.set(func(string, func()) error { return errReset })
		short, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		r.is(lease.Unlock(short), anylock.ErrUnavailable, context.DeadlineExceeded)
		r.at(time.Second)
		r.held("k", true)

		w.set(nil)
		time.Sleep(grace)
		r.held("k", false)
		r.is(lease.Unlock(ctx), nil)
	})
}

func TestUnlockWaitsUntilValidUntilAtMost(t *testing.T) {
	bubble(t, func(r *rig, ctx context.Context) {
		c, w := r.wired()
		lease := r.lock(c, "k")
		w.hang()
		r.is(lease.Unlock(ctx), anylock.ErrUnavailable)
		r.at(ttl)
	})
}

func TestUnlockFindsALoss(t *testing.T) {
	bubble(t, func(r *rig, ctx context.Context) {
		c, _ := r.wired()
		lease := r.lock(c, "k")
		r.store.Expire("k")
		next := r.lock(r.client(), "k")
		r.is(lease.Unlock(ctx), anylock.ErrLost)
		r.is(lease.Unlock(ctx), anylock.ErrLost)
		r.is(next.Unlock(ctx), nil)
	})
}

func TestClose(t *testing.T) {
	bubble(t, func(r *rig, ctx context.Context) {
		c := r.client()
		polite, stubborn := r.lock(c, "polite"), r.lock(c, "stubborn")
		r.is(r.lock(c, "tick", anylock.MinHold(3*ttl)).Unlock(ctx), nil)
		waited := make(chan error)
		go func() { _, err := c.Lock(ctx, "stubborn"); waited <- err }()
		r.held("stubborn", true)

		closed := make(chan error)
		go func() { closed <- c.Close() }()
		r.is(<-waited, anylock.ErrClosed)
		<-polite.Context().Done()
		r.is(context.Cause(polite.Context()), anylock.ErrLost, anylock.ErrClosed)
		r.is(polite.Unlock(ctx), anylock.ErrLost, anylock.ErrClosed)
		r.held("polite", false)
		r.at(0)

		time.Sleep(time.Until(stubborn.ValidUntil()) - 1)
		r.held("stubborn", true)
		time.Sleep(time.Nanosecond)
		r.held("stubborn", false)
		r.at(grace)

		time.Sleep(2 * ttl)
		r.held("tick", true)
		r.is(<-closed, nil)
		r.at(3 * ttl)
		r.held("tick", false)

		_, err := c.Lock(ctx, "k")
		r.is(err, anylock.ErrClosed)
		r.is(c.Break(ctx, "k"), anylock.ErrClosed)
	})
}

func TestCloseGivesUpOnADeadStore(t *testing.T) {
	bubble(t, func(r *rig, _ context.Context) {
		c, w := r.wired()
		r.lock(c, "k")
		w.hang()
		r.is(c.Close(), nil)
		if took := time.Since(r.start); took > ttl {
			r.Errorf("Close took %v", took)
		}
	})
}
