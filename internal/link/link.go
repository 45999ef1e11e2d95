// Package link is a dialer whose connections can be silenced, delayed and
// reset. It stands for the network between one client and its store, and knows
// no protocol, so it works under TLS and with any driver or topology.
//
// Faults add up, and last until Heal:
//
//	l := link.New()
//	defer l.Close()
//	client, err := anylock.Open(ctx, url, anylock.WithDialer(l.Dial))
//	l.Silence(link.Both)          // every server
//	l.At(addr).Delay(link.Up, d)  // one server
//	l.Heal()
package link

import (
	"context"
	"maps"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// A DialFunc opens a connection.
type DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// A Link is the network of one client. The methods of its Faults act on every
// address. It is safe for concurrent use.
type Link struct {
	Faults

	dial            DialFunc
	dials, requests atomic.Int64
	pumps           sync.WaitGroup

	mu      sync.Mutex        // guards the fields below, and the state of every route and conn
	fresh   route             // what an address starts with
	routes  map[string]*route // by address, as dialled
	conns   map[*conn]struct{}
	changed chan struct{} // closed, and replaced, when a fault changes
	closed  bool
}

// New returns a healthy link over the machine's own network.
func New() *Link {
	return Over(new(net.Dialer).DialContext)
}

// Over returns a healthy link over the connections that dial opens.
func Over(dial DialFunc) *Link {
	l := &Link{
		dial:    dial,
		routes:  map[string]*route{},
		conns:   map[*conn]struct{}{},
		changed: make(chan struct{}),
	}
	l.Faults = Faults{link: l}
	return l
}

// At returns the faults of one address, spelled as the client dials it.
func (l *Link) At(addr string) Faults {
	return Faults{link: l, addr: addr}
}

// Dial opens a connection over the link. A handshake needs both directions, so
// it hangs while either is silent.
func (l *Link) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	l.dials.Add(1)
	if err := l.awaitRoute(ctx, addr); err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	server, err := l.dial(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	if c := l.adopt(addr, server); c != nil {
		return c, nil
	}
	_ = server.Close()
	return nil, &net.OpError{Op: "dial", Net: network, Err: net.ErrClosed}
}

func (l *Link) awaitRoute(ctx context.Context, addr string) error {
	for {
		l.mu.Lock()
		r, closed, changed := *l.route(addr), l.closed, l.changed
		l.mu.Unlock()
		switch {
		case closed, r.refusing:
			return os.NewSyscallError("connect", syscall.ECONNREFUSED)
		case r.silent == 0:
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// adopt starts relaying to server. It returns nil if the link is closed.
func (l *Link) adopt(addr string, server net.Conn) *conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil
	}
	c := newConn(l, l.route(addr), server)
	l.conns[c] = struct{}{}
	l.pumps.Go(c.deliverUp)
	l.pumps.Go(c.collectDown)
	l.pumps.Go(c.deliverDown)
	return c
}

// route returns the route to addr. The caller holds l.mu.
func (l *Link) route(addr string) *route {
	r := l.routes[addr]
	if r == nil {
		r = new(l.fresh)
		l.routes[addr] = r
	}
	return r
}

// Addrs returns, sorted, the addresses that were dialled or given a fault.
func (l *Link) Addrs() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Sorted(maps.Keys(l.routes))
}

// Dials counts the calls to Dial, failed ones included.
func (l *Link) Dials() int { return int(l.dials.Load()) }

// Requests counts the client's writes. A pipeline written at once counts as
// one, and so does a driver's ping or an acknowledgement of HTTP/2.
func (l *Link) Requests() int { return int(l.requests.Load()) }

// Open counts the connections that neither end has closed.
func (l *Link) Open() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := 0
	for c := range l.conns {
		if c.failure == nil && !c.down.ended {
			n++
		}
	}
	return n
}

// Drain waits up to limit for the client's closes, and all that it sent before
// them, to reach the servers.
func (l *Link) Drain(limit time.Duration) {
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		l.mu.Lock()
		n := len(l.conns)
		l.mu.Unlock()
		if n == 0 {
			return
		}
	}
}

// Close resets every connection, refuses new ones, and waits for the link's
// goroutines. Bytes that were still held are dropped.
func (l *Link) Close() {
	l.change(func(*route) { l.closed = true }, nil)
	l.Reset()
	l.pumps.Wait()
}
