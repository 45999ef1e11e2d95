package etcd

import "github.com/anylock/anylock/backend"

// A claim is a request that may have an entry. It is recorded before the entry
// is sent, and forgotten only when the id will not be granted again. So an
// entry on our lease that has no claim is an orphan, and safe to delete.
type claim struct {
	prefix prefix
	entry  string

	// doubt: a Put went unanswered. It may land at any time, and make the entry
	// again, at the back of the line, after the hold was broken.
	doubt bool

	// The calls for one id come one at a time, so these need no mutex.
	sent   bool    // the entry may exist
	place  *place  // where it waits, as last read; nil if it does not
	waiter *waiter // nil unless it follows a watch
}

// claim returns the claim of req, which it records if it is new.
func (c *conn) claim(req backend.Request) *claim {
	p := prefixOf(c.cfg.Namespace, req.Key)
	entry := p.entry(req)
	c.mu.Lock()
	defer c.mu.Unlock()
	cl := c.claims[entry]
	if cl == nil {
		cl = &claim{prefix: p, entry: entry}
		c.claims[entry] = cl
	}
	return cl
}

func (c *conn) markDoubt(cl *claim) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cl.doubt = true
}

func (c *conn) forget(cl *claim) {
	c.stopWaiting(cl)
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.claims, cl.entry)
}

func (c *conn) stopWaiting(cl *claim) {
	c.watches.leave(cl.waiter)
	cl.place, cl.waiter = nil, nil
}
