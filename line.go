package anylock

import (
	"container/list"
	"slices"
	"time"
)

// A line is all that a client has going on with one key. Its mutex is the
// client's.
//
// Waiters stand in the order of their arrival, and only the first is at the
// store. When it is granted, the next takes a place there at once, while the
// lock is in use anyway, so that a hand-over costs the release alone.
type line struct {
	key     string
	users   int       // tickets and holds that are not cleaned up yet
	waiters list.List // of *ticket
	news    news      // what the first waiter has heard
	holds   []*hold

	// leaving has the entries that are being taken out of the store. New requests
	// let those go first, so as not to be refused on their account.
	leaving []*departure

	oneHold    [1]*hold // the first backing of holds
	oneLeaving [1]*departure
}

// A departure is the first attempt to take an entry out of the store.
type departure struct {
	over chan struct{} // nil unless somebody waits for it
}

// done returns a channel that is closed when d is over. c.mu is held, and d is in
// its line.
func (d *departure) done() <-chan struct{} {
	if d.over == nil {
		d.over = make(chan struct{})
	}
	return d.over
}

// news is what the store last said about a key.
type news struct {
	busy    bool      // someone else holds it
	failure error     // or: the last request failed like this
	askedAt time.Time // of the first request since the last answer, if there is one
}

// telling reports whether n says why there is no grant.
func (n news) telling() bool { return n.busy || n.failure != nil }

// enter returns the line of key, counting one more user. c.mu is held.
func (c *Client) enter(key string) *line {
	l := c.lines[key]
	if l == nil {
		l = &line{key: key}
		l.holds, l.leaving = l.oneHold[:0], l.oneLeaving[:0]
		c.lines[key] = l
	}
	l.users++
	return l
}

// exit undoes enter.
func (c *Client) exit(l *line) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l.users--; l.users == 0 {
		delete(c.lines, l.key)
		c.checkDrained()
	}
}

func (l *line) first() *ticket {
	if e := l.waiters.Front(); e != nil {
		return e.Value.(*ticket)
	}
	return nil
}

// remove takes t out of the line, and sends the next waiter to the store.
func (l *line) remove(t *ticket) {
	if t.place == nil {
		return
	}
	l.waiters.Remove(t.place)
	t.place = nil
	if next := l.first(); next == nil {
		l.news = news{}
	} else if !next.started {
		next.start()
	}
}

// hear records news, and passes it on to the callers who have had none.
func (l *line) hear(n news) {
	old := l.news
	l.news = n
	if !n.telling() || old.telling() && old.busy == n.busy {
		return
	}
	for e := l.waiters.Front(); e != nil; e = e.Next() {
		signal(e.Value.(*ticket).update)
	}
}

// rivals returns the client's own holds that cannot stand beside a new one.
func (l *line) rivals(shared bool) (holds []*hold) {
	for _, h := range l.holds {
		if !shared || !h.Shared {
			holds = append(holds, h)
		}
	}
	return holds
}

// leave announces that an entry is on its way out of the store.
func (l *line) leave(d *departure) { l.leaving = append(l.leaving, d) }

// left ends what leave began.
func (c *Client) left(l *line, d *departure) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if d.over != nil {
		close(d.over)
	}
	l.leaving = slices.DeleteFunc(l.leaving, func(other *departure) bool { return other == d })
	if t := l.first(); t != nil {
		signal(t.freed)
	}
}

// signal leaves a mark in ch, unless there is one.
func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
