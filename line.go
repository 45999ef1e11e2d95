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

	// leaving has a channel for each entry that is being taken out of the store.
	// New requests let those go first, so as not to be refused on their account.
	leaving []chan struct{}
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
		return e.Value.(*ticket) //nolint:forcetypeassert // nothing else is put in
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
		signal(e.Value.(*ticket).update) //nolint:forcetypeassert // nothing else is put in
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
func (l *line) leave() chan struct{} {
	gone := make(chan struct{})
	l.leaving = append(l.leaving, gone)
	return gone
}

// left ends what leave began.
func (c *Client) left(l *line, gone chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(gone)
	l.leaving = slices.DeleteFunc(l.leaving, func(ch chan struct{}) bool { return ch == gone })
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
