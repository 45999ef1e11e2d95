package anylock_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/anylock/anylock"
)

type traceKey struct{}

func TestLeaseOutlivesTheContextOfLock(t *testing.T) {
	bubble(t, func(r *rig, ctx context.Context) {
		short, cancel := context.WithCancel(context.WithValue(ctx, traceKey{}, "trace"))
		lease, err := r.client().Lock(short, "k")
		r.is(err, nil)
		cancel()
		time.Sleep(100 * ttl)
		r.is(lease.Context().Err(), nil)
		if lease.Context().Value(traceKey{}) != "trace" || anylock.LeaseFrom(lease.Context(), "k") != lease {
			r.Error("the lease's context lacks its values")
		}
		r.is(lease.Unlock(ctx), nil)
		r.is(context.Cause(lease.Context()), context.Canceled)
	})
}

func TestWarningComesBeforeTheRival(t *testing.T) {
	bubble(t, func(r *rig, ctx context.Context) {
		c, w := r.wired()
		lease := r.lock(c, "k")
		w.hang()
		<-lease.Context().Done()
		r.at(ttl - grace)
		r.is(context.Cause(lease.Context()), anylock.ErrLost)
		r.isNot(context.Cause(lease.Context()), anylock.ErrUnavailable)

		w.set(nil) // the link returns, and the hold neither comes back nor goes early
		r.lock(r.client(), "k")
		r.at(ttl)
		r.is(lease.Unlock(ctx), anylock.ErrLost)
	})
}

func TestUnheardRenewalsDoNotCount(t *testing.T) {
	bubble(t, func(r *rig, _ context.Context) {
		c, w := r.wired()
		lease := r.lock(c, "k")
		w.set(func(op string, send func()) error {
			send()
			if op == "renew" {
				time.Sleep(ttl * 65 / 100) // the first reply comes just after the warning
			}
			return nil
		})
		<-lease.Context().Done()
		r.at(ttl - grace)
		r.lock(r.client(), "k")
		r.at(ttl) // released at ValidUntil, though the store would keep it longer
	})
}

func TestSilenceIsRiddenOutAtEveryPhase(t *testing.T) {
	for phase := time.Duration(0); phase < ttl; phase += ttl / 40 {
		t.Run(fmt.Sprint(phase), func(t *testing.T) {
			bubble(t, func(r *rig, _ context.Context) {
				c, w := r.wired()
				// The grant arrives with the least validity that is believed.
				w.once("ask", func(send func()) error { send(); time.Sleep(ttl / 2); return nil })
				lease := r.lock(c, "k")
				time.Sleep(phase)
				w.set(func(string, func()) error { return errReset })
				time.Sleep(ttl / 5)
				w.set(nil)
				time.Sleep(2 * ttl)
				r.is(lease.Context().Err(), nil)
			})
		})
	}
}

func TestOneHungRenewalLosesNothing(t *testing.T) {
	bubble(t, func(r *rig, _ context.Context) {
		c, w := r.wired()
		lease := r.lock(c, "k")
		w.once("renew", func(func()) error { time.Sleep(5 * ttl); return errReset })
		time.Sleep(10 * ttl)
		r.is(lease.Context().Err(), nil)
	})
}

func TestHolderHearsThatTheStoreEndedIt(t *testing.T) {
	bubble(t, func(r *rig, _ context.Context) {
		c, _ := r.wired()
		lease := r.lock(c, "k")
		r.store.Expire("k")
		<-lease.Context().Done()
		r.at(ttl * 3 / 10)
		r.is(context.Cause(lease.Context()), anylock.ErrLost)

		old := r.lock(c, "k")
		r.store.Expire("k")
		again := r.lock(c, "k")
		r.is(context.Cause(old.Context()), anylock.ErrLost) // one client never has two live writers
		time.Sleep(3 * ttl)
		r.is(again.Context().Err(), nil)
	})
}

func TestMaxHold(t *testing.T) {
	bubble(t, func(r *rig, ctx context.Context) {
		c := r.client(anylock.WithDefaults(anylock.MaxHold(time.Second)))
		lease := r.lock(c, "k")
		if got := time.Until(lease.ValidUntil()); got != time.Second+grace {
			r.Errorf("valid for %v, past its release", got)
		}
		<-lease.Context().Done()
		r.at(time.Second)
		unlimited := r.lock(c, "k", anylock.MaxHold(0))
		r.at(time.Second + grace)
		r.is(lease.Unlock(ctx), anylock.ErrLost)

		time.Sleep(3 * ttl)
		r.is(unlimited.Unlock(ctx), nil)
	})
}

func TestMinHold(t *testing.T) {
	bubble(t, func(r *rig, ctx context.Context) {
		a, b := r.client(), r.client(anylock.WithDefaults(anylock.Wait(time.Hour)))
		r.is(r.lock(a, "k", anylock.MinHold(3*ttl)).Unlock(ctx), nil)
		for _, c := range []*anylock.Client{a, b} {
			_, err := c.Lock(ctx, "k", anylock.MinHold(ttl))
			r.is(err, anylock.ErrLocked)
		}
		r.at(0)
		lease := r.lock(b, "k", anylock.Wait(time.Hour), anylock.MinHold(ttl))
		r.at(3 * ttl)

		time.Sleep(ttl)
		r.is(lease.Unlock(ctx), nil)
		r.held("k", false)
	})
}

func TestReentrant(t *testing.T) {
	bubble(t, func(r *rig, ctx context.Context) {
		c := r.client()
		outer := r.lock(c, "k")
		under := outer.Context()
		_, err := c.Lock(under, "k")
		r.is(err, anylock.ErrDeadlock)
		_, err = r.client().TryLock(under, "k", anylock.Reentrant())
		r.is(err, anylock.ErrLocked)

		brief, err := c.Lock(under, "k", anylock.Reentrant(), anylock.MaxHold(time.Second))
		r.is(err, nil)
		r.is(brief.Unlock(ctx), nil)
		r.is(brief.Unlock(ctx), nil)
		time.Sleep(ttl) // its ceiling went with it

		inner, err := c.Lock(under, "k", anylock.Reentrant(), anylock.Shared())
		r.is(err, nil)
		if inner.ID() != outer.ID() || inner.Shared() {
			r.Error("the inner lease is not the outer's hold")
		}
		r.is(outer.Unlock(ctx), nil)
		r.is(inner.Context().Err(), nil)
		r.held("k", true)
		r.is(inner.Unlock(ctx), nil)
		r.held("k", false)

		fresh, err := c.Lock(context.WithoutCancel(under), "k") // under a lease that has ended
		r.is(err, nil)
		r.is(fresh.Unlock(ctx), nil)

		reader := r.lock(c, "k", anylock.Shared())
		_, err = c.Lock(reader.Context(), "k", anylock.Reentrant())
		r.is(err, anylock.ErrDeadlock)
	})
}

func TestBreakTellsOwnHolderAtOnce(t *testing.T) {
	bubble(t, func(r *rig, ctx context.Context) {
		c := r.client()
		lease := r.lock(c, "k")
		r.is(c.Release(ctx, "k", ""), anylock.ErrNotHeld)
		r.is(c.Release(ctx, "k", "WRONG"), anylock.ErrNotHeld)
		r.is(lease.Context().Err(), nil)
		r.is(c.Release(ctx, "k", lease.ID()), nil)
		r.is(context.Cause(lease.Context()), anylock.ErrLost)
		r.is(c.Break(ctx, "k"), anylock.ErrNotHeld)
	})
}
