package anylock

import (
	"context"
	"iter"
)

// LeaseFrom returns the lease that ctx is under, by the key that was given to
// Lock, [Do] or [DoAll]; or nil if there is none. A lease that has ended is still
// returned, and its own context tells.
func LeaseFrom(ctx context.Context, key string) *Lease {
	for h := range locksOf(ctx) {
		if h.key == key {
			return h.lease
		}
	}
	for s := scopeOf(ctx); s != nil; s = s.outer {
		if lease := s.named(key); lease != nil {
			return lease
		}
	}
	return nil
}

// A slot is a lock as this process tells them apart.
type slot struct {
	client *Client
	key    string
}

func (l *Lease) slot() slot { return slot{l.hold.client, l.hold.Key} }

// held is a lease under its caller's name for it. A Locker in between may have
// changed the key.
type held struct {
	key   string
	lease *Lease
}

// A heldContext is a context under some locks.
type heldContext struct {
	context.Context
	locks []held
}

type heldKey struct{}

func (c *heldContext) Value(key any) any {
	if key == (heldKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// Err looks at the clock first, so that a holder who wakes from a pause sees its
// loss at once.
func (c *heldContext) Err() error {
	checkLocks(c)
	return c.Context.Err()
}

func checkLocks(ctx context.Context) {
	for h := range locksOf(ctx) {
		h.lease.hold.check()
	}
	for s := scopeOf(ctx); s != nil; s = s.outer {
		for _, pin := range s.pins() {
			pin.hold.check()
		}
	}
}

// locksOf yields the locks that ctx is under, from the innermost.
func locksOf(ctx context.Context) iter.Seq[held] {
	return func(yield func(held) bool) {
		for {
			c, ok := ctx.Value(heldKey{}).(*heldContext)
			if !ok {
				return
			}
			for _, h := range c.locks {
				if !yield(h) {
					return
				}
			}
			ctx = c.Context
		}
	}
}

// liveLease returns the lease of s that ctx is under, if it has not ended.
func liveLease(ctx context.Context, s slot) *Lease {
	for h := range locksOf(ctx) {
		if h.lease.slot() == s && h.lease.ctx.Err() == nil {
			return h.lease
		}
	}
	return nil
}
