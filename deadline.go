package anylock

import (
	"context"
	"sync"
	"time"
)

// deadlines hands out the contexts of calls to the store. Calls that begin close
// together share one, which spares each a timer of its own.
type deadlines struct {
	parent  context.Context
	timeout time.Duration

	mu      sync.Mutex // guards the fields below
	current context.Context
	staleAt time.Time
}

// next returns a context that ends after nearly all of the timeout.
func (d *deadlines) next(now time.Time) context.Context {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !now.Before(d.staleAt) {
		var cancel context.CancelFunc
		d.current, cancel = context.WithDeadline(d.parent, now.Add(d.timeout))
		_ = cancel // it ends by its deadline, or with its parent
		d.staleAt = now.Add(d.timeout / 100)
	}
	return d.current
}
