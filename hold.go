package anylock

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/anylock/anylock/backend"
)

// A hold is one grant of the store, from its arrival to its release. It has one
// lease, or several if they share it.
//
// Its whole life follows from a few deadlines. Every change to them is followed
// by advance, which does what is due and sets the one timer for the rest. No I/O
// happens under the mutex, so none can delay a warning.
type hold struct {
	entry
	client    *Client
	line      *line
	values    context.Context // of the call that was granted
	askedAt   time.Time
	grantedAt time.Time
	departure departure // guarded by the client's mutex

	settled chan struct{} // closed when Unlock has waited long enough
	outcome error         // of the release; written before settled is closed

	mu        sync.Mutex    // guards the fields below, and the state of the leases
	leases    []*Lease      // those not unlocked
	safeUntil time.Time     // by the store's word
	ceiling   time.Time     // when MaxHold or Close ends the hold, if ever
	keepUntil time.Time     // by the MinHold of leases that were unlocked
	failure   error         // of the last renewal
	lost      error         // why the leases were told to stop
	reported  chan struct{} // closed once the observers know of that
	lapsed    bool          // safeUntil is final
	releasing bool
	timer     *time.Timer

	oneLease [1]*Lease // the first backing of leases
}

func newHold(r *request) (*hold, *Lease) {
	now := time.Now()
	h := &hold{
		entry:     r.entry,
		client:    r.client,
		line:      r.line,
		values:    context.WithoutCancel(r.values),
		askedAt:   r.arrival,
		grantedAt: now,
		settled:   make(chan struct{}),
		safeUntil: r.grant.ValidUntil,
		ceiling:   r.opts.ceiling(now),
	}
	h.leases = h.oneLease[:0]
	return h, h.open(h.values, r.opts, now)
}

// share returns a further lease on h, or neither lease nor error if h has ended.
func (h *hold) share(ctx context.Context, o options) (*Lease, error) {
	if h.Shared && !o.shared {
		return nil, fmt.Errorf("%w: a reader cannot become a writer: take the plain lock from the start", ErrDeadlock)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.expire(time.Now())
	if h.lost != nil || len(h.leases) == 0 {
		return nil, nil // the caller goes on to the store
	}
	defer h.advance()
	return h.open(context.WithoutCancel(ctx), o, time.Now()), nil
}

func (h *hold) tick() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.advance()
}

// check ends the leases if the timer is overdue. After a pause of the process,
// the holder may well run before the timer does.
func (h *hold) check() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.expire(time.Now())
}

func (h *hold) renewable() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !h.lapsed && !h.releasing
}

// renewed takes the store's word on h, and reports whether h goes on.
func (h *hold) renewed(r backend.Renewal) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.expire(time.Now()) // a reply that comes after the warning was due must not undo it
	if h.lapsed || h.releasing {
		return false
	}
	h.failure = r.Err
	switch {
	case r.Err == nil:
		h.safeUntil = later(h.safeUntil, r.ValidUntil)
	case errors.Is(r.Err, ErrLost):
		h.safeUntil = earlier(h.safeUntil, time.Now().Add(h.client.timing.grace()))
		h.lapsed = true
		h.lose(storeEnded(r.Err))
	}
	h.advance()
	return !h.lapsed
}

// evict tells the holders that the client is closing, and returns the end of
// their minimum hold.
func (h *hold) evict() time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.expire(time.Now())
	if len(h.leases) > 0 {
		h.ceiling = earlier(h.ceiling, time.Now())
		h.lose(both(ErrLost, ErrClosed))
		h.advance()
	}
	_, floor := h.limits()
	return floor
}

// limits returns the tightest MaxHold and MinHold in force. h.mu is held.
func (h *hold) limits() (ceiling, floor time.Time) {
	ceiling, floor = h.ceiling, h.keepUntil
	for _, l := range h.leases {
		ceiling, floor = earlier(ceiling, l.ceiling), later(floor, l.floor)
	}
	return ceiling, floor
}

// validUntil is when the store, or we ourselves, may free the lock. h.mu is held.
func (h *hold) validUntil() time.Time {
	if ceiling, _ := h.limits(); !ceiling.IsZero() {
		return earlier(h.safeUntil, ceiling.Add(h.client.timing.grace()))
	}
	return h.safeUntil
}

// expire ends the leases if their time is up. h.mu is held.
func (h *hold) expire(now time.Time) {
	if h.releasing {
		return
	}
	if !h.lapsed && due(h.safeUntil.Add(-h.client.timing.grace()), now) {
		h.lapsed = true
		h.lose(notRenewed(h.failure))
	}
	if ceiling, _ := h.limits(); h.lost == nil && len(h.leases) > 0 && due(ceiling, now) {
		h.ceiling = ceiling
		h.lose(fmt.Errorf("%w: it reached its MaxHold", ErrLost))
	}
}

// advance does what is due, and sets the timer for what is not. h.mu is held.
func (h *hold) advance() {
	now := time.Now()
	if h.releasing {
		if due(h.validUntil(), now) {
			h.settle(errNoAnswer)
		}
		return
	}

	h.expire(now)
	ceiling, floor := h.limits()
	warnAt := h.safeUntil.Add(-h.client.timing.grace())

	// Holders who were told get until ValidUntil to stop; others as long as they like.
	var next time.Time
	switch {
	case len(h.leases) == 0:
		next = later(now, floor)
	case h.lost != nil:
		next = later(h.validUntil(), floor)
	}
	if h.lapsed {
		next = earlier(next, h.safeUntil)
	}
	switch {
	case due(next, now):
		h.release(now)
		next = h.validUntil()
	case h.lost == nil && len(h.leases) > 0:
		next = earlier(warnAt, ceiling)
	case !h.lapsed:
		next = earlier(warnAt, next)
	}
	if h.timer == nil {
		h.timer = time.AfterFunc(next.Sub(now), h.tick)
	} else {
		h.timer.Reset(next.Sub(now))
	}
}

// lose tells the holders to stop, once. h.mu is held.
func (h *hold) lose(cause error) {
	if h.lost != nil {
		return
	}
	err := &Error{Op: "hold", Key: h.Key, Err: cause}
	h.lost = err
	for _, l := range h.leases {
		l.lost = err
		l.end(err)
	}
	reported, event := make(chan struct{}), h.event(time.Now(), err)
	h.reported = reported
	h.client.workers.run(func() {
		defer close(reported)
		h.client.report(h.values, lost, event)
	})
}
