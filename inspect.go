package anylock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/anylock/anylock/backend"
)

// Status has the Name that the store gives a key, and its Holders. See
// [backend.Status].
type Status = backend.Status

// A Holder is one hold of a key: its ID, Token and Label, each zero if the store
// does not know it. See [backend.Holder].
type Holder = backend.Holder

// Inspect tells who holds key. By the time it returns, that may have changed.
func (c *Client) Inspect(ctx context.Context, key string) (Status, error) {
	return query(ctx, c, "inspect", key, func(ctx context.Context) (Status, error) {
		inspector, ok := c.conn.(backend.Inspector)
		if !ok {
			return Status{}, fmt.Errorf("%w: this backend cannot tell who holds a lock", errors.ErrUnsupported)
		}
		status, err := inspector.Inspect(ctx, key)
		if status.Holders == nil {
			status.Holders = []Holder{} // [] in JSON, not null
		}
		return status, err
	})
}

// Release ends the hold of key that has this [Lease.ID], from any process. Its
// holder is told that the lock is lost, but only after the next may have been
// granted. If there is no such hold, nothing changes and the error is
// [ErrNotHeld].
func (c *Client) Release(ctx context.Context, key, id string) error {
	_, err := query(ctx, c, "release", key, func(ctx context.Context) (struct{}, error) {
		if id == "" {
			return struct{}{}, fmt.Errorf("%w: the id is empty", ErrNotHeld)
		}
		return struct{}{}, c.breakHold(ctx, key, id)
	})
	return err
}

// Break is [Client.Release] for whoever holds key now, readers and all.
func (c *Client) Break(ctx context.Context, key string) error {
	_, err := query(ctx, c, "break", key, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, c.breakHold(ctx, key, "")
	})
	return err
}

func (c *Client) breakHold(ctx context.Context, key, id string) error {
	breaker, ok := c.conn.(backend.Breaker)
	if !ok {
		return fmt.Errorf("%w: on this backend only the holder can free a lock: stop its process", errors.ErrUnsupported)
	}

	// Holds of our own need not wait for their renewal to hear of it.
	var own []string
	c.mu.Lock()
	if l := c.lines[key]; l != nil {
		for _, h := range l.holds {
			if id == "" || id == h.ID {
				own = append(own, h.ID)
			}
		}
	}
	c.mu.Unlock()

	if err := breaker.Break(ctx, key, id); err != nil {
		return err
	}
	for _, id := range own {
		c.lose(id, errors.New("it was broken"))
	}
	return nil
}

// query makes one call to the store on a worker, and returns on time.
func query[T any](ctx context.Context, c *Client, op, key string, call func(context.Context) (T, error)) (T, error) {
	type answer struct {
		value T
		err   error
	}
	a := answer{err: c.ready(ctx, key)}
	if a.err == nil {
		done := make(chan answer, 1)
		c.workers.run(func() {
			ctx, cancel := context.WithTimeout(c.ctx, c.timing.callTimeout())
			defer cancel()
			value, err := call(ctx)
			done <- answer{value, classify(ctx, err)}
		})
		select {
		case a = <-done:
		case <-ctx.Done():
			a.err = both(errNoAnswer, ctx.Err())
		case <-time.After(c.timing.ttl()):
			a.err = errNoAnswer
		case <-c.closing:
			a.err = ErrClosed
		}
	}
	if a.err != nil {
		return *new(T), &Error{Op: op, Key: key, Err: a.err}
	}
	return a.value, nil
}
