package link

import "time"

// A Direction is the way that bytes travel.
type Direction uint8

// The directions.
const (
	Up   Direction = 1 << iota // from the client to the server
	Down                       // from the server to the client
	Both = Up | Down
)

// A route is the state of the path to one address.
type route struct {
	silent             Direction
	refusing           bool
	upDelay, downDelay time.Duration
	loseReply          func() // if set, the next reply is lost, and this is called
}

// Faults breaks and heals a link, or the part of it that leads to one address.
type Faults struct {
	link *Link
	addr string // empty for every address
}

// Silence holds back whatever travels in dir, a close included, until Heal
// delivers it. Neither end sees an error, and new dials hang.
func (f Faults) Silence(dir Direction) {
	f.change(func(r *route) { r.silent |= dir }, nil)
}

// Delay makes whatever travels in dir take d. It adds latency only: bytes in
// flight do not wait for each other.
func (f Faults) Delay(dir Direction, d time.Duration) {
	f.change(func(r *route) {
		if dir&Up != 0 {
			r.upDelay = d
		}
		if dir&Down != 0 {
			r.downDelay = d
		}
	}, nil)
}

// Refuse fails new dials at once. Open connections go on working.
func (f Faults) Refuse() {
	f.change(func(r *route) { r.refusing = true }, nil)
}

// Reset breaks the open connections now. Both ends see it, even through a
// silence, and bytes in flight are dropped.
func (f Faults) Reset() {
	for _, c := range f.change(nil, nil) {
		c.reset()
	}
}

// Sever breaks the open connections on the client's side only. What the client
// had sent, and then its close, still travel to the server. After Silence or
// Strand they wait for Heal, so the server keeps a session that the client has
// lost.
func (f Faults) Sever() {
	for _, c := range f.change(nil, nil) {
		c.hangUp(errReset)
	}
}

// Strand holds back what the client sends on the connections that are open now,
// while new ones work. Heal delivers it, even if the client has closed the
// connection since: a request that arrives late. Follow it with Sever to make
// the client move to a new connection at once.
func (f Faults) Strand() {
	f.change(nil, func(c *conn) { c.stranded = true })
}

// LoseReply lets the next request to each address through, drops the reply,
// and resets that connection. The channel is closed at the first loss.
func (f Faults) LoseReply() <-chan struct{} {
	lost := make(chan struct{})
	fired := false // guarded by the link's mutex, under which report runs
	report := func() {
		if !fired {
			fired = true
			close(lost)
		}
	}
	f.change(func(r *route) { r.loseReply = report }, nil)
	return lost
}

// Heal ends every fault, delays included, and delivers what was held back.
func (f Faults) Heal() {
	f.change(func(r *route) { *r = route{} }, func(c *conn) { c.stranded, c.loseReply = false, nil })
}

// change applies the edits, either of which may be nil, to the routes and
// connections that f covers, and returns those connections.
func (f Faults) change(editRoute func(*route), editConn func(*conn)) []*conn {
	l := f.link
	l.mu.Lock()
	defer l.mu.Unlock()

	switch {
	case editRoute == nil:
	case f.addr != "":
		editRoute(l.route(f.addr))
	default:
		editRoute(&l.fresh)
		for _, r := range l.routes {
			editRoute(r)
		}
	}

	var covered []*conn
	for c := range l.conns {
		if f.addr != "" && c.route != l.routes[f.addr] {
			continue
		}
		if editConn != nil {
			editConn(c)
		}
		c.up.wake()
		c.down.wake()
		covered = append(covered, c)
	}
	close(l.changed)
	l.changed = make(chan struct{})
	return covered
}
