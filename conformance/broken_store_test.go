package conformance

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anylock/anylock/backend"
)

// A toyStore is a lock server with everything: a queue, wake-ups, readers and
// Break. It is correct but for its flaw.
type toyStore struct {
	flaw flaw

	mu       sync.Mutex // guards the fields below, and every entry
	lines    map[string][]*toyEntry
	token    int64
	counters map[string]toyEntry // for idleResetsTokens
	junk     []string            // tombstones, for leaksEntries
}

// A toyEntry is a hold once it has a token, and until then a place in the queue.
type toyEntry struct {
	toyCall
	token   int64
	expires time.Time
	waited  bool
	granted chan struct{}
}

type toyCall struct {
	Op, Name, ID, Label string
	Shared              bool
	Client              string
	TTL                 time.Duration
}

type toyReply struct {
	Token   int64 // zero for "no"
	Holders []backend.Holder
}

func newToyStore(f flaw) *toyStore {
	return &toyStore{flaw: f, lines: map[string][]*toyEntry{}, counters: map[string]toyEntry{}}
}

func (s *toyStore) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var calls []toyCall
	if err := json.NewDecoder(r.Body).Decode(&calls); err != nil {
		return
	}
	replies := make([]toyReply, len(calls))
	for i, c := range calls {
		if c.Op == "await" {
			replies[i] = s.await(r.Context(), c)
		} else {
			replies[i] = s.serve(c)
		}
	}
	_ = json.NewEncoder(w).Encode(replies)
}

func (s *toyStore) serve(c toyCall) (r toyReply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settle(c.Name)
	defer s.settle(c.Name)

	switch c.Op {
	case "acquire", "enqueue":
		r.Token = s.ask(c)
	case "renew":
		r.Token = s.renew(c)
	case "release":
		r.Token = s.remove(c.Name, func(e *toyEntry) bool {
			switch s.flaw {
			case releasesAnyHolder:
				return e.ID == c.ID || e.token != 0 && s.find(c) == nil
			case leavesWaiterQueued:
				return e.ID == c.ID && e.token != 0
			}
			return e.ID == c.ID
		})
	case "break":
		r.Token = s.remove(c.Name, func(e *toyEntry) bool {
			return (e.token != 0 || s.flaw == breakDropsWaiters) && (c.ID == "" || e.ID == c.ID || s.flaw == breakIgnoresID)
		})
	case "inspect":
		for _, e := range s.lines[c.Name] {
			if e.token != 0 || s.flaw == inspectListsWaiters {
				r.Holders = append(r.Holders, backend.Holder{ID: e.ID, Token: e.token, Label: e.Label, Shared: e.Shared})
			}
		}
	case "heartbeat":
		for _, line := range s.lines {
			for _, e := range line {
				if e.Client == c.Client {
					e.expires = time.Now().Add(c.TTL)
				}
			}
		}
	}
	return r
}

func (s *toyStore) ask(c toyCall) (token int64) {
	e := s.find(c)
	if e != nil && e.token != 0 && s.flaw == refusesItsOwnRetry {
		return 0
	}
	if e == nil {
		e = &toyEntry{toyCall: c, granted: make(chan struct{})}
		line := s.lines[c.Name]
		at := len(line)
		if waiter := slices.IndexFunc(line, func(o *toyEntry) bool { return o.token == 0 }); waiter >= 0 &&
			(s.flaw == servesNewestFirst || s.flaw == readerPassesWriter && c.Shared) {
			at = waiter
		}
		s.lines[c.Name] = slices.Insert(line, at, e)
	}
	e.expires = time.Now().Add(c.TTL)
	s.settle(c.Name)
	e.waited = e.token == 0
	if e.token == 0 && c.Op == "acquire" {
		s.remove(c.Name, func(o *toyEntry) bool { return o == e })
	}
	return e.token
}

func (s *toyStore) renew(c toyCall) (token int64) {
	e := s.find(c)
	switch line := s.lines[c.Name]; {
	case e == nil && s.flaw == renewRevives:
		c.Op = "acquire"
		return s.ask(c)
	case e == nil && s.flaw == renewsAnyHolder && len(line) > 0:
		e = line[0]
	case e == nil:
		return 0
	}
	if s.flaw != renewDoesNotExtend {
		e.expires = time.Now().Add(c.TTL)
	}
	return e.token
}

func (s *toyStore) await(ctx context.Context, c toyCall) toyReply {
	s.mu.Lock()
	e := s.find(c)
	s.mu.Unlock()
	if e == nil {
		return toyReply{}
	}
	select {
	case <-e.granted:
		return toyReply{Token: e.token}
	case <-ctx.Done():
		return toyReply{}
	}
}

func (s *toyStore) find(c toyCall) *toyEntry {
	if i := slices.IndexFunc(s.lines[c.Name], func(e *toyEntry) bool { return e.ID == c.ID }); i >= 0 {
		return s.lines[c.Name][i]
	}
	return nil
}

// remove returns how many entries it dropped.
func (s *toyStore) remove(name string, drop func(*toyEntry) bool) int64 {
	before := s.lines[name]
	after := slices.DeleteFunc(slices.Clone(before), drop)
	if s.lines[name] = after; len(after) == 0 {
		delete(s.lines, name)
	}
	if s.flaw == leaksEntries && len(after) < len(before) {
		s.junk = append(s.junk, name)
	}
	return int64(len(before) - len(after))
}

// settle drops what has expired, and grants the lock to those whose turn it is.
func (s *toyStore) settle(name string) {
	s.remove(name, func(e *toyEntry) bool {
		immortal := s.flaw == neverExpires || s.flaw == waitersNeverExpire && e.waited
		return !immortal && time.Now().After(e.expires)
	})
	line := s.lines[name]
	for i, e := range line {
		if slices.ContainsFunc(line[:i], func(ahead *toyEntry) bool { return s.blocks(ahead, e) }) {
			return
		}
		if e.token == 0 {
			e.token = s.nextToken(e)
			close(e.granted)
		}
	}
}

func (s *toyStore) blocks(ahead, e *toyEntry) bool {
	switch s.flaw {
	case excludesOnlyItsOwn:
		return ahead.Client == e.Client
	case reentersSession:
		return ahead.Client != e.Client
	case readersExclude:
		return true
	case writerJoinsReaders:
		return !ahead.Shared
	}
	return !ahead.Shared || !e.Shared
}

func (s *toyStore) nextToken(e *toyEntry) int64 {
	s.token++
	switch s.flaw {
	case swapsTokens:
		return s.token ^ 3 + 1
	case idleResetsTokens: // a counter that expires along with its key
		c := s.counters[e.Name]
		if time.Now().After(c.expires) {
			c.token = 0
		}
		s.counters[e.Name] = toyEntry{token: c.token + 1, expires: e.expires}
		return c.token + 1
	}
	return s.token
}

// endHold, restart and stored are the hooks of a Harness.

func (s *toyStore) endHold(_ context.Context, namespace, key string) error {
	s.serve(toyCall{Op: "break", Name: s.flaw.name(namespace, key)})
	return nil
}

func (s *toyStore) restart(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.lines)
	if s.flaw == restartResetsTokens || s.flaw == admitsResetTokens {
		s.token = 0
	}
	return nil
}

func (s *toyStore) stored(_ context.Context, namespace string) (n int, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	names := slices.Clone(s.junk)
	for name := range s.lines {
		if s.settle(name); len(s.lines[name]) > 0 {
			names = append(names, name)
		}
	}
	for _, name := range names {
		if strings.HasPrefix(name, namespace+"/") {
			n++
		}
	}
	return n, nil
}
