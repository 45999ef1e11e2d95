package anylock

import (
	"context"
	"errors"
	"slices"
	"time"
)

// Do runs fn under the lock on key, and releases it once fn has returned or
// panicked. fn's context ends with ctx, or when the lock is lost; [LeaseFrom]
// finds the lease in it.
//
// Do returns fn's error. If the lock was lost meanwhile, the error also matches
// [ErrLost], even if fn returned nil. Do raises its own [ErrLocked] or
// [ErrUnavailable] only if fn never ran: a release that the store does not
// confirm is logged, not returned.
func Do(ctx context.Context, l Locker, key string, fn func(context.Context) error, opts ...Option) error {
	return do(ctx, l, []string{key}, fn, opts)
}

// DoAll is [Do] under all of keys, or none. It takes them in sorted order, so
// that calls cannot deadlock each other, and [Wait] is one budget for them all.
// A key may be given twice. With no keys, fn just runs.
func DoAll(ctx context.Context, l Locker, keys []string, fn func(context.Context) error, opts ...Option) error {
	keys = slices.Compact(slices.Sorted(slices.Values(keys)))
	return do(ctx, l, keys, fn, append(slices.Clip(opts), waitingSince(time.Now())))
}

// Call is [Do] for a function with a result. That is the zero value if fn never
// ran, and otherwise what fn returned, whatever the error.
func Call[T any](ctx context.Context, l Locker, key string, fn func(context.Context) (T, error), opts ...Option) (T, error) {
	var result T
	err := Do(ctx, l, key, func(ctx context.Context) (err error) {
		result, err = fn(ctx)
		return err
	}, opts...)
	return result, err
}

// Wrap returns fn guarded by a lock, whose key comes from the argument.
func Wrap[A, T any](l Locker, key func(A) string, fn func(context.Context, A) (T, error), opts ...Option) func(context.Context, A) (T, error) {
	return func(ctx context.Context, arg A) (T, error) {
		return Call(ctx, l, key(arg), func(ctx context.Context) (T, error) { return fn(ctx, arg) }, opts...)
	}
}

func do(ctx context.Context, l Locker, keys []string, fn func(context.Context) error, opts []Option) (err error) {
	if l == nil {
		return &Error{Op: "lock", Err: errors.New("the Locker is nil: pass the client from Open or New")}
	}
	if scopeOf(ctx) != nil {
		opts = append(slices.Clip(opts), attended) // even if the scope ends first, fn keeps its locks
	}
	work, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	var (
		leases = make([]*Lease, 0, len(keys))
		locks  = make([]held, 0, len(keys))
		ran    bool
	)
	defer func() {
		if !ran {
			leases = append(leases, unpin(leases)...)
		}
		err = both(unlockAll(ctx, leases, ran), err)
	}()

	for _, key := range keys {
		lease, err := l.Lock(work, key, opts...)
		if err != nil {
			return err
		}
		leases, locks = append(leases, lease), append(locks, held{key, lease})
		lease.lead(cancel)
		if len(lease.scopes) > 0 {
			lease.scopes[0].disown(lease) // in case l did not pass the options on
		}
	}
	for _, h := range locks {
		if h.lease.ctx.Err() != nil {
			return context.Cause(&h.lease.ctx)
		}
		for _, s := range h.lease.scopes {
			s.name(h.key, h.lease.slot())
		}
	}
	ran = true
	return fn(&heldContext{work, locks})
}
