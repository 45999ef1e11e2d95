package anylock

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anylock/anylock/backend"
)

// A request is the store's side of a ticket. It runs on a worker, and outlives
// the caller if need be: a call in flight is left to finish, so that the
// clean-up cannot overtake it.
type request struct {
	*ticket
	leaving []<-chan struct{} // what was on its way out of the store at the start

	entry    entry
	stored   bool          // the store may have something under entry.ID
	grant    backend.Grant // set once the store has granted entry.ID
	failures int
	polls    backoff
}

// tryAttempts lets a try get past one stale connection.
const tryAttempts = 2

func (r *request) run() {
	c := r.client
	r.entry.ID = rand.Text()
	r.letOthersLeave()
	err := r.pursue()
	if err == nil {
		if r.deliver() {
			return
		}
		err = ErrClosed // or else the caller has gone, and no error is needed
	}

	c.mu.Lock()
	if !r.decided {
		r.fail(err)
	}
	c.mu.Unlock()

	if r.stored {
		c.release(r.line, r.entry, &r.gone, nil)
	} else {
		c.left(r.line, &r.gone)
		c.exit(r.line)
	}
}

func (r *request) letOthersLeave() {
	if len(r.leaving) == 0 {
		return
	}
	r.asking()
	deadline := time.Now().Add(r.client.timing.grace())
	for _, gone := range r.leaving {
		sleep(r.context(), time.Until(deadline), gone)
	}
}

// pursue returns nil once r.grant is fit to hand out.
func (r *request) pursue() error {
	retries := r.client.timing.retries()
	r.polls = r.client.timing.polls()
	for r.wanted() {
		err := r.step()
		switch {
		case err == nil:
			return nil
		case errors.Is(err, ErrLocked) && !r.opts.try():
			retries = r.client.timing.retries()
		case errors.Is(err, ErrUnavailable):
			r.heard(err)
			if r.failures++; r.opts.try() && r.failures == tryAttempts {
				return err
			}
			sleep(r.context(), retries.pause(), nil)
		default:
			return err
		}
	}
	return context.Canceled
}

// wanted reports whether the caller is still there.
func (r *request) wanted() bool {
	r.client.mu.Lock()
	defer r.client.mu.Unlock()
	return !r.decided
}

// context ends when the caller has gone.
func (r *request) context() context.Context {
	r.client.mu.Lock()
	defer r.client.mu.Unlock()
	if r.ctx == nil {
		r.ctx, r.cancel = context.WithCancel(context.Background())
		if r.decided {
			r.cancel()
		}
	}
	return r.ctx
}

// step asks for the lock, waits one beat at most, and confirms a grant.
func (r *request) step() error {
	if r.grant.Token == 0 {
		grant, err := r.ask()
		if errors.Is(err, ErrLocked) && !r.opts.try() {
			r.heard(err)
			grant, err = r.await()
		}
		if err != nil {
			return err
		}
		if grant.Token <= 0 {
			return fmt.Errorf("the backend granted the lock with token %d, which is not positive", grant.Token)
		}
		r.grant, r.entry.Token = grant, grant.Token
	}
	if time.Until(r.grant.ValidUntil) >= r.client.timing.fresh() && !r.overtaken() {
		return nil
	}
	return r.confirm()
}

// overtaken reports whether this client has been granted the lock since, by the
// tokens. Then the grant was ended on its way here, or else the tokens have fallen.
func (r *request) overtaken() bool {
	r.client.mu.Lock()
	defer r.client.mu.Unlock()
	return slices.ContainsFunc(r.line.rivals(r.opts.shared), func(h *hold) bool { return h.Token > r.grant.Token })
}

func (r *request) queued() bool { return r.client.queue != nil && !r.opts.try() }

func (r *request) ask() (grant backend.Grant, err error) {
	c := r.client
	sent := r.asking()
	ctx := c.calls.next(sent)
	if r.queued() {
		grant, err = c.queue.Enqueue(ctx, r.entry.Request)
	} else {
		grant, err = c.conn.Acquire(ctx, r.entry.Request)
	}
	switch err = classify(ctx, err); {
	case errors.Is(err, backend.ErrNotSent):
	case errors.Is(err, ErrLocked):
		r.stored = r.stored || r.queued()
	case errors.Is(err, ErrUnavailable):
		r.stored = true
		r.entry.lateUntil = sent.Add(c.timing.ttl())
	default:
		r.stored = true
	}
	return grant, err
}

// await returns ErrLocked when it is time to ask again.
func (r *request) await() (backend.Grant, error) {
	c := r.client
	if r.queued() {
		ctx, cancel := context.WithTimeout(r.context(), c.timing.beat())
		defer cancel()
		grant, err := c.queue.Await(ctx, r.entry.Request)
		if err != nil && ctx.Err() != nil {
			return grant, ErrLocked
		}
		if !errors.Is(err, errors.ErrUnsupported) {
			return grant, err
		}
	}
	c.mu.Lock()
	if r.freed == nil {
		r.freed = make(chan struct{}, 1)
	}
	c.mu.Unlock()
	sleep(r.context(), r.polls.pause(), r.freed)
	return backend.Grant{}, ErrLocked
}

// confirm renews a grant that is too old to be believed.
func (r *request) confirm() error {
	c := r.client
	r.asking()
	switch renewal := c.renew([]backend.Hold{r.entry.Hold})[0]; {
	case errors.Is(renewal.Err, ErrLost):
		r.startOver()
		return backend.Unavailable(errors.New("its grant had ended by the time it arrived"))
	case renewal.Err != nil:
		return renewal.Err
	case time.Until(renewal.ValidUntil) < 2*c.timing.grace():
		return backend.Unavailable(errors.New("it answers too slowly for this TTL"))
	default:
		r.grant.ValidUntil = renewal.ValidUntil
		return nil
	}
}

// startOver drops the present id, since a lost hold never comes back.
func (r *request) startOver() {
	c, old := r.client, r.entry
	c.mu.Lock()
	l := c.enter(r.line.key)
	d := new(departure)
	l.leave(d)
	gone := d.done()
	c.mu.Unlock()
	c.workers.run(func() { c.release(l, old, d, nil) })
	sleep(r.context(), c.timing.grace(), gone)

	r.entry = entry{Hold: backend.Hold{Request: old.Request}}
	r.entry.ID = rand.Text()
	r.stored, r.grant = false, backend.Grant{}
}

// asking notes that a request is about to go out, and returns the time.
func (r *request) asking() time.Time {
	now := time.Now()
	r.note(func(n news) news {
		n.askedAt = earlier(n.askedAt, now)
		return n
	})
	return now
}

// heard notes ErrLocked or ErrUnavailable from the store.
func (r *request) heard(err error) {
	now := time.Now()
	r.note(func(n news) news {
		if errors.Is(err, ErrLocked) {
			return news{busy: true}
		}
		n.failure, n.askedAt = err, earlier(n.askedAt, now)
		return n
	})
}

func (r *request) note(change func(news) news) {
	r.client.mu.Lock()
	defer r.client.mu.Unlock()
	if r.decided {
		return
	}
	if n := change(r.news()); r.opts.try() {
		r.tried = n
	} else {
		r.line.hear(n)
	}
}

// deliver turns the grant into the caller's lease, unless it comes too late.
func (r *request) deliver() bool {
	c, l := r.client, r.line
	h, lease := newHold(r)

	c.mu.Lock()
	if r.decided || c.closed {
		c.mu.Unlock()
		return false
	}
	r.decided = true
	rivals := l.rivals(h.Shared)
	l.holds = append(l.holds, h)
	c.holds[h.ID] = h
	c.renewBy(r.grant.ValidUntil.Add(-c.timing.reserve()))
	if r.place != nil {
		l.remove(r.ticket)
		if l.first() != nil {
			l.hear(news{busy: !h.Shared})
		}
	}
	c.mu.Unlock()

	for _, rival := range rivals {
		c.lose(rival.ID, errors.New("the store has granted the lock again"))
	}
	h.tick()

	c.mu.Lock()
	r.lease = lease
	c.mu.Unlock()
	signal(r.update)
	return true
}
