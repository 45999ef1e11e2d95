package anylock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anylock/anylock/internal/seal"
)

// A Locker grants locks. [*Client] is one; take the interface where you may want
// to wrap it, say to prefix keys.
type Locker interface {
	// Lock takes the lock on key. See [Client.Lock].
	Lock(ctx context.Context, key string, opts ...Option) (*Lease, error)
}

// Lock waits for the lock on key, which may be any 1 to 1,024 bytes. The caller
// must unlock the lease, and should work under its context; [Do] does both.
//
// ctx bounds only the wait. A call that fails leaves nothing in the store. One
// that is waiting rides out an outage of up to a TTL, and then returns
// [ErrUnavailable].
func (c *Client) Lock(ctx context.Context, key string, opts ...Option) (*Lease, error) {
	lease, err := c.lock(ctx, key, opts)
	if err != nil {
		return nil, &Error{Op: "lock", Key: key, Err: err}
	}
	return lease, nil
}

// TryLock is [Client.Lock] with Wait(0): if the lock is taken, it returns
// [ErrLocked] at once.
func (c *Client) TryLock(ctx context.Context, key string, opts ...Option) (*Lease, error) {
	return c.Lock(ctx, key, append(slices.Clip(opts), Wait(0))...)
}

func (c *Client) lock(ctx context.Context, key string, opts []Option) (*Lease, error) {
	if err := c.ready(ctx, key); err != nil {
		return nil, err
	}
	o := c.defaults
	if len(opts) > 0 {
		var err error
		if o, err = o.with(opts); err != nil {
			return nil, err
		}
	}
	if o.shared && !c.guarantees.Shared {
		return nil, fmt.Errorf("%w: this backend has no shared locks: take a plain one", errors.ErrUnsupported)
	}
	if o.waitFrom.IsZero() {
		o.waitFrom = time.Now()
	}
	if s := scopeOf(ctx); s != nil {
		return s.lock(ctx, slot{c, key}, o)
	}
	return c.take(ctx, key, o)
}

// take shares the hold that ctx is under, or else asks the store for a new one.
func (c *Client) take(ctx context.Context, key string, o options) (*Lease, error) {
	if outer := liveLease(ctx, slot{c, key}); outer != nil {
		if !o.reentrant {
			return nil, fmt.Errorf("%w: the context holds this lock already: pass Reentrant to share it", ErrDeadlock)
		}
		if lease, err := outer.hold.share(ctx, o); lease != nil || err != nil {
			return lease, err
		}
	}
	if err := seal.Reason(ctx); err != nil {
		return nil, err
	}
	return c.acquire(ctx, key, o)
}
