package anylock_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anylock/anylock"
)

func TestScopeKeepsAndReuses(t *testing.T) {
	bubble(t, func(r *rig, ctx context.Context) {
		c := r.client()
		var leaked context.Context
		err := anylock.Scope(ctx, func(ctx context.Context) error {
			leaked = context.WithoutCancel(ctx)
			r.is(anylock.Do(ctx, prefixed{c}, "k", nothing), nil)
			r.held("tenant/k", true)

			again, err := c.TryLock(ctx, "tenant/k") // and is never unlocked
			r.is(err, nil)
			kept := anylock.LeaseFrom(ctx, "k")
			if kept == nil || kept.ID() != again.ID() {
				r.Fatal("the hold was not reused")
			}
			r.is(kept.Unlock(ctx), nil)

			r.is(anylock.Scope(ctx, func(ctx context.Context) error { return anylock.Do(ctx, c, "inner", nothing) }), nil)
			r.held("inner", true)
			r.held("tenant/k", true)
			r.is(ctx.Err(), nil)
			return errWork
		})
		r.is(err, errWork)
		r.isNot(err, anylock.ErrLost)
		r.held("tenant/k", false)
		r.held("inner", false)

		r.is(anylock.Do(leaked, c, "late", nothing), nil)
		r.held("late", false)
	})
}

func TestScopeEndsWithAnyLock(t *testing.T) {
	bubble(t, func(r *rig, ctx context.Context) {
		c := r.client()
		r.is(anylock.Scope(ctx, func(ctx context.Context) error {
			r.is(anylock.DoAll(ctx, c, []string{"a", "b"}, nothing), nil)
			r.store.Expire("b")
			r.is(context.Cause(ctx), anylock.ErrLost)
			r.held("a", true)
			return nil
		}), anylock.ErrLost)
		r.held("a", false)
	})
}

func TestScopeGoroutinesShareAHold(t *testing.T) {
	bubble(t, func(r *rig, ctx context.Context) {
		c := r.client()
		other := r.lock(r.client(), "k")
		time.AfterFunc(ttl, func() { r.is(other.Unlock(ctx), nil) })
		r.is(anylock.Scope(ctx, func(ctx context.Context) error {
			var wg sync.WaitGroup
			for range 5 {
				wg.Go(func() { r.is(anylock.Do(ctx, c, "k", nothing), nil) })
			}
			synctest.Wait()
			_, err := c.TryLock(ctx, "k")
			r.is(err, anylock.ErrLocked)
			wg.Wait()
			return nil
		}), nil)
		r.at(ttl)
	})
}

func TestScopeRefusesAnUpgrade(t *testing.T) {
	bubble(t, func(r *rig, ctx context.Context) {
		c := r.client()
		r.is(anylock.Scope(ctx, func(ctx context.Context) error {
			r.is(anylock.Do(ctx, c, "k", nothing, anylock.Shared()), nil)
			return anylock.Do(ctx, c, "k", nothing)
		}), anylock.ErrDeadlock)
	})
}

func TestDoThatOutlivesItsScopeKeepsItsLock(t *testing.T) {
	bubble(t, func(r *rig, ctx context.Context) {
		c := r.client()
		var wg sync.WaitGroup
		r.is(anylock.Scope(ctx, func(ctx context.Context) error {
			wg.Go(func() {
				r.is(anylock.Do(ctx, c, "k", func(context.Context) error { time.Sleep(ttl); return nil }), nil)
			})
			synctest.Wait()
			return nil
		}), nil)
		r.held("k", true)
		wg.Wait()
		r.held("k", false)
	})
}
