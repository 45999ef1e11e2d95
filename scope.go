package anylock

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// Scope runs fn, and keeps every lock that is taken under its context until fn
// has returned or panicked, even past the lock's own Unlock. Put around a
// transaction, it makes the release follow the commit.
//
// Taking a key again in the scope reuses the hold, so its goroutines do not
// exclude each other. If any of its locks is lost, fn's context ends and the
// error matches [ErrLost]. A lock taken in a nested scope is kept by all that
// enclose it.
func Scope(ctx context.Context, fn func(context.Context) error) (err error) {
	s := &scope{
		outer:  scopeOf(ctx),
		kept:   map[slot]*kept{},
		names:  map[string]slot{},
		owned:  map[*Lease]bool{},
		taking: map[slot]chan struct{}{},
	}
	s.Context, s.cancel = context.WithCancelCause(ctx)
	defer func() { err = both(unlockAll(ctx, s.end(), true), err) }()
	return fn(s)
}

// A scope is the context of a call to Scope. It keeps each hold with a lease of
// its own, the pin.
type scope struct {
	context.Context
	cancel context.CancelCauseFunc
	outer  *scope

	mu     sync.Mutex // guards the fields below; taken before a hold's mutex
	ended  bool
	kept   map[slot]*kept
	names  map[string]slot        // for LeaseFrom
	owned  map[*Lease]bool        // leases to unlock at the end, if their takers have not
	taking map[slot]chan struct{} // closed when the call that is taking the slot returns
}

type kept struct {
	pin    *Lease
	takers int
}

type scopeKey struct{}

func scopeOf(ctx context.Context) *scope {
	s, _ := ctx.Value(scopeKey{}).(*scope)
	return s
}

func (s *scope) Value(key any) any {
	if key == (scopeKey{}) {
		return s
	}
	return s.Context.Value(key)
}

// Err is as that of a heldContext.
func (s *scope) Err() error {
	checkLocks(s)
	return s.Context.Err()
}

// lock is Client.lock inside s.
func (s *scope) lock(ctx context.Context, at slot, o options) (*Lease, error) {
	scopes := s.live()
	if len(scopes) == 0 {
		return at.client.take(ctx, at.key, o)
	}
	done, err := scopes[len(scopes)-1].turn(ctx, at, o)
	if err != nil {
		return nil, err
	}
	defer done()

	var lease *Lease
	for _, s := range scopes {
		if pin := s.pin(at); pin != nil && lease == nil {
			if lease, err = pin.hold.share(ctx, o); err != nil {
				return nil, err
			}
		}
	}
	if lease == nil {
		if lease, err = at.client.take(ctx, at.key, o); err != nil {
			return nil, err
		}
	}
	lease.scopes = scopes
	for i, s := range scopes {
		s.keep(lease, i == 0 && !o.attended)
	}
	return lease, nil
}

// live returns s and the scopes around it, less those that have ended.
func (s *scope) live() (scopes []*scope) {
	for ; s != nil; s = s.outer {
		s.mu.Lock()
		if !s.ended {
			scopes = append(scopes, s)
		}
		s.mu.Unlock()
	}
	return scopes
}

// turn lets one goroutine of s at a time take a slot. Were a second to ask the
// store too, it would wait for a lock that s keeps until that wait is over.
func (s *scope) turn(ctx context.Context, at slot, o options) (done func(), err error) {
	for {
		s.mu.Lock()
		other, busy := s.taking[at]
		if !busy {
			mine := make(chan struct{})
			s.taking[at] = mine
			s.mu.Unlock()
			return func() {
				s.mu.Lock()
				defer s.mu.Unlock()
				delete(s.taking, at)
				close(mine)
			}, nil
		}
		s.mu.Unlock()

		if err := awaitTurn(ctx, at, o, other); err != nil {
			return nil, err
		}
	}
}

// awaitTurn waits for the other call that is taking a slot. It asks the store
// nothing itself, and so fails for the reason that the other has heard.
func awaitTurn(ctx context.Context, at slot, o options, other <-chan struct{}) error {
	var limit <-chan time.Time
	if budget := o.waitUntil(); !budget.IsZero() {
		limit = time.After(time.Until(budget))
	}
	for polls := at.client.timing.polls(); ; limit = time.After(polls.pause()) {
		select {
		case <-other:
			return nil
		case <-ctx.Done():
			return both(cmp.Or(at.obstacle(), errNoAnswer), ctx.Err())
		case <-limit:
		}
		switch err := at.obstacle(); {
		case err == nil: // the first attempt has yet to complete
		case o.try():
			return err
		default:
			return both(err, context.DeadlineExceeded)
		}
	}
}

// obstacle says why the client's first waiter for the slot has no lock yet. It
// is nil if there is no such waiter, or the store has told it nothing.
func (at slot) obstacle() error {
	at.client.mu.Lock()
	defer at.client.mu.Unlock()
	if l := at.client.lines[at.key]; l != nil {
		if t := l.first(); t != nil && t.news().telling() {
			return t.obstacle(time.Now())
		}
	}
	return nil
}

// keep pins the hold of lease, and if own is set, sees to the lease itself.
func (s *scope) keep(lease *Lease, own bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return
	}
	if own {
		s.owned[lease] = true
	}
	at := lease.slot()
	if k := s.kept[at]; k != nil {
		k.takers++
		return
	}
	pin := lease.hold.pin(s)
	pin.lead(func(cause error) {
		if cause != nil {
			s.cancel(cause)
		}
	})
	s.kept[at] = &kept{pin: pin, takers: 1}
	s.names[at.key] = at
}

// pin returns a lease for s to keep, which shares the fate of h so far.
func (h *hold) pin(s *scope) *Lease {
	h.mu.Lock()
	defer h.mu.Unlock()
	pin := h.open(context.WithoutCancel(s), options{}, time.Now())
	pin.pinned = true
	if h.lost != nil {
		pin.lost = h.lost
		pin.end(h.lost)
	}
	return pin
}

// unpin takes back leases that were never used, and returns the pins that were
// there for them alone.
func unpin(leases []*Lease) (pins []*Lease) {
	for _, l := range leases {
		for _, s := range l.scopes {
			s.mu.Lock()
			if k := s.kept[l.slot()]; k != nil && !s.ended {
				if k.takers--; k.takers == 0 {
					delete(s.kept, l.slot())
					pins = append(pins, k.pin)
				}
			}
			s.mu.Unlock()
		}
	}
	return pins
}

func (s *scope) disown(l *Lease) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.owned, l)
}

func (s *scope) name(key string, at slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.names[key] = at
}

func (s *scope) named(key string) *Lease {
	s.mu.Lock()
	at := s.names[key]
	s.mu.Unlock()
	return s.pin(at)
}

func (s *scope) pin(at slot) *Lease {
	s.mu.Lock()
	defer s.mu.Unlock()
	if k := s.kept[at]; k != nil {
		return k.pin
	}
	return nil
}

func (s *scope) pins() (pins []*Lease) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, k := range s.kept {
		pins = append(pins, k.pin)
	}
	return pins
}

// end closes s to new locks, and returns the leases to unlock.
func (s *scope) end() []*Lease {
	s.mu.Lock()
	s.ended = true
	leases := slices.Collect(maps.Keys(s.owned))
	s.mu.Unlock()
	s.cancel(nil)
	return append(leases, s.pins()...)
}
